//! Members that fail, return and are drained, under a policy with `failover`.

use moorline_rules::availability::Cordon;
use rand::RngExt;

use super::World;
use super::invariants::Violation;

impl World {
    pub(super) async fn suffer(&mut self) -> Result<(), Violation> {
        for _ in 0..2 {
            self.take_step();
            let ticks = self.random.random_range(0..5);
            self.wait(ticks).await?;
        }
        Ok(())
    }

    fn take_step(&mut self) {
        let index = self.random.random_range(0..self.members.len());
        let member = &mut self.members[index];
        let name = member.name;
        let step = match self.random.random_range(0..14) {
            0..6 => {
                member.is_up ^= true;
                format!("{name} is up: {}", member.is_up)
            }
            6..8 if !member.is_up => {
                // The operator's word is true.
                member.objects.clear();
                self.host.cordon(name, Some(Cordon::Lost));
                format!("{name} is lost")
            }
            6..9 => {
                self.host.cordon(name, Some(Cordon::Draining));
                format!("{name} is drained")
            }
            9 => {
                self.host.cordon(name, None);
                format!("{name} is uncordoned")
            }
            10..12 => {
                self.host.restart();
                "a restart".into()
            }
            choice => {
                self.intent.version += 1;
                if choice == 12 {
                    self.intent.replicas = self.random.random_range(1..12);
                }
                self.invariants.ask(&self.intent);
                self.save_all();
                format!("{:?}", self.intent)
            }
        };
        self.steps.push(step);
    }
}
