//! Shares a total by weight, by the method of Webster and Sainte-Laguë.
//!
//! Each seat goes to the greatest `weight / (2 × seats + 1)`, so a larger total never lowers a share.

/// One contender for seats.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub name: &'a str,
    pub weight: u32,
    pub least: u32,
    pub most: u32,
}

impl<'a> Party<'a> {
    pub fn new(name: &'a str, weight: u32) -> Self {
        Self { name, weight, least: 0, most: u32::MAX }
    }
}

/// Each party's seats. Ties go by name, in a direction that `uid` decides, so that the odd
/// replicas of many workloads do not all land on one member.
pub fn divide(total: u32, parties: &[Party], uid: &str) -> Vec<u32> {
    let heaviest = u128::from(parties.iter().map(|party| party.weight).max().unwrap_or(0).max(1));
    // From one level to the next, no party gains more than one seat.
    let seats_at = |level: u128| {
        parties.iter().map(move |party| {
            let seats = (level * u128::from(party.weight) / heaviest).div_ceil(2);
            u32::try_from(seats).unwrap_or(u32::MAX).min(party.most).max(party.least)
        })
    };
    let mut fits = 0;
    let mut exceeds = (2 * u128::from(total) + 2) * heaviest;
    while exceeds - fits > 1 {
        let level = fits.midpoint(exceeds);
        if seats_at(level).map(u64::from).sum::<u64>() <= total.into() {
            fits = level;
        } else {
            exceeds = level;
        }
    }

    let mut seats: Vec<u32> = seats_at(fits).collect();
    let left = seats.iter().fold(total, |left, seats| left.saturating_sub(*seats));
    let mut next: Vec<_> = parties
        .iter()
        .zip(&mut seats)
        .filter(|(party, seats)| party.weight > 0 && **seats < party.most)
        .collect();
    let claim = |party: &Party, rival_seats: u32| {
        u128::from(party.weight) * (2 * u128::from(rival_seats) + 1)
    };
    let descends = !uid.is_empty() && fnv1a(uid) % 2 == 1;
    next.sort_by(|(a, a_seats), (b, b_seats)| {
        let by_name = if descends { b.name.cmp(a.name) } else { a.name.cmp(b.name) };
        claim(b, **a_seats).cmp(&claim(a, **b_seats)).then(a_seats.cmp(b_seats)).then(by_name)
    });
    next.into_iter().take(left as usize).for_each(|(_, seats)| *seats += 1);
    seats
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
