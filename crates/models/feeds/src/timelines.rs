//! What is stored about a home timeline beside its references, which one query reads.

use unskew_base::Result;
use unskew_base::format::Record;
use unskew_store::{Position, Row, Span};

use crate::feed::Feed;
use crate::stored::{self, Floor, Generation, Rebuild};

#[derive(Clone, Default)]
pub(crate) struct Upkeep {
    /// References below it may be missing.
    pub floor: Option<Position>,
    /// References may be missing anywhere. The first release voided a floor on an unfollow, and could put one ahead of
    /// the clock, as can a clock that is set back.
    pub is_floor_void: bool,
    pub rebuild: Rebuild,
    /// The first release could leave a hole above a floor that looks sound: it lowered the floor after an unfollow.
    pub is_unverified: bool,
    pub generation: Generation,
}

impl Upkeep {
    /// Where reads stop.
    pub fn start(&self) -> Position {
        self.floor.clone().unwrap_or(Span::ALL.start)
    }

    /// Whether the cut at the floor is absent from `rows`, which were read down to it: another trim has overtaken them.
    pub fn lacks_cut(&self, rows: &[Row]) -> bool {
        self.floor.as_ref().is_some_and(stored::is_cut)
            && !rows.iter().any(|row| stored::is_cut(&row.position))
    }
}

impl Feed {
    pub async fn upkeep(&self, account: u64) -> Result<Upkeep> {
        let positions = [stored::FLOOR, stored::REBUILD, stored::GENERATION].map(Position::at);
        let partition = stored::upkeep(account);
        let mut upkeep = Upkeep::default();
        for row in self.node.backend.store.pick(&self.namespace.timelines, &partition, &positions).await? {
            match row.position.time {
                stored::FLOOR => {
                    let Floor { time, id, length, is_unverified } = Floor::from_bytes(&row.value)?;
                    upkeep.is_floor_void = length == 0 || time > self.node.backend.env.now();
                    upkeep.floor = Some(Position::new(time, id))
                        .filter(|floor| !upkeep.is_floor_void && *floor != Span::ALL.start);
                    upkeep.is_unverified =
                        is_unverified || upkeep.floor.as_ref().is_some_and(|floor| !stored::is_cut(floor));
                }
                stored::REBUILD => upkeep.rebuild = Rebuild::from_bytes(&row.value)?,
                _ => upkeep.generation = Generation::from_bytes(&row.value)?,
            }
        }
        Ok(upkeep)
    }
}
