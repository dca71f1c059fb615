//! The annotations that tie a Bundle to its objects.

/// The annotation by which a folder names the Bundle that an object is from.
pub const OWNER: &str = "moorline.io/bundle";
/// The annotation in which a folder gives a Bundle's [`Contents`].
pub const CONTENTS: &str = "moorline.io/contents";
/// The key under which a folder gives an object's other forms, by member. Null is for a member that does not get it.
pub const VARIANTS: &str = "moorline.io/variants";
/// The annotation in which a folder lists the keys of a Secret that hold a password that its chart has generated.
pub const GENERATED: &str = "moorline.io/generated";
