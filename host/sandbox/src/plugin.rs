//! A running plugin of any world.

use crate::audit::Audit;
use crate::component::Compiled;
use crate::error::LoadError;
use crate::filter::Filter;
use crate::gate::Gate;
use crate::interpreter::Interpreter;
use crate::scorer::Scorer;
use crate::setup::Setup;
use crate::sink::Sink;
use crate::store::Backend;
use crate::world::World;

/// The type by which the plugins of one world are called.
pub trait OfWorld {
    const WORLD: World;

    fn of(plugin: &Plugin) -> Option<&Self>;
}

macro_rules! plugins {
    ($($world:ident($type:ty)),+ $(,)?) => {
        pub enum Plugin {
            $($world(Box<$type>)),+
        }

        impl Plugin {
            pub async fn start(compiled: Compiled, setup: Setup) -> Result<Self, LoadError> {
                Ok(match compiled.world() {
                    $(World::$world => Self::$world(Box::pin(<$type>::start(compiled, setup)).await?.into())),+
                })
            }
        }

        $(impl OfWorld for $type {
            const WORLD: World = World::$world;

            fn of(plugin: &Plugin) -> Option<&Self> {
                if let Plugin::$world(plugin) = plugin { Some(plugin) } else { None }
            }
        })+
    };
}

plugins! {
    Transform(Filter),
    Predicate(Gate),
    Storage(Backend),
    Sink(Sink),
    Interpreter(Interpreter),
    Scorer(Scorer),
    Audit(Audit),
}
