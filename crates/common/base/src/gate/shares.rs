//! What each class, namespace and key holds of the capacity and of the memory, and whether it may take more.
//!
//! Fixed shares would idle while one caller wants more, and first come, first served would let it take all. So a share may
//! grow while it is below a multiple of what is still *free*. One busy caller then gets most of the whole, several get
//! equal parts, and something is always left, on which a newcomer starts at once. A class's multiple is its weight. That of
//! a namespace is half of it and that of a key a quarter, so that each leaves room for its neighbours.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;

use super::window::Window;
use super::{Class, Flow, Load};
use crate::{Error, ErrorKind, Instant, Result};

/// The capacity of [`Class::Reserved`].
const RESERVE: usize = 64;
/// The memory that it has even when the others have left none.
const RESERVE_BYTES: usize = 16 << 20;

pub struct Shares {
    pub capacity: usize,
    pub memory: usize,
    pub window: Window,
    /// The number of large and background queries in flight.
    pub bulk: usize,
    /// Those of the classes come first, and stay.
    all: Slab<Share>,
    namespaces: [HashMap<Arc<str>, usize>; Class::ALL.len()],
    /// By their namespace's share and their hash.
    keys: HashMap<(usize, u64), usize>,
}

enum Owner {
    Class,
    Namespace(Arc<str>),
    Key(u64),
}

pub struct Share {
    pub class: Class,
    pub parent: Option<usize>,
    pub requests: usize,
    pub running: usize,
    pub waiting: usize,
    pub bytes: usize,
    /// Of a class or a namespace: the shares within it that wait, as [`Share::place`] orders them.
    pub line: BTreeSet<(usize, u64, usize)>,
    /// Of a key: its queries that wait.
    pub queries: VecDeque<u64>,
    /// When it began to wait or was last served, as a number that never repeats and as a time.
    pub turn: (u64, Instant),
    /// When it last had waited so long that a request was refused.
    pub refused_at: Option<Instant>,
    owner: Owner,
    /// The shares within it, or the works of a key.
    users: usize,
}

impl Share {
    fn new(class: Class, parent: Option<usize>, owner: Owner) -> Self {
        Self {
            class,
            parent,
            owner,
            requests: 0,
            running: 0,
            waiting: 0,
            bytes: 0,
            line: BTreeSet::new(),
            queries: VecDeque::new(),
            turn: (0, Instant::now()),
            refused_at: None,
            users: 0,
        }
    }

    /// Whoever has the least in flight is next, and among those whoever has waited longest.
    pub fn place(&self, id: usize) -> (usize, u64, usize) {
        (self.running, self.turn.0, id)
    }

    fn limit(&self, free: usize) -> usize {
        let parts = match self.owner {
            Owner::Class => 1,
            Owner::Namespace(_) => 2,
            Owner::Key(_) => 4,
        };
        (free * self.class.weight()).div_ceil(parts)
    }
}

impl Shares {
    pub fn new(capacity: usize, memory: usize) -> Self {
        let all = Class::ALL.map(|class| (class as usize, Share::new(class, None, Owner::Class)));
        Self {
            capacity,
            memory,
            window: Window::default(),
            bulk: 0,
            all: all.into_iter().collect(),
            namespaces: Default::default(),
            keys: HashMap::default(),
        }
    }

    /// The share of the flow's key, which lasts until it is closed as often.
    pub fn open(&mut self, Flow { class, namespace, key }: Flow) -> usize {
        let parent = self.namespaces[class as usize].get(namespace).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(namespace);
            let id = self.all.insert(Share::new(class, Some(class as usize), Owner::Namespace(name.clone())));
            self.namespaces[class as usize].insert(name, id);
            id
        });
        let leaf = *self.keys.entry((parent, key)).or_insert_with(|| {
            self.all[parent].users += 1;
            self.all.insert(Share::new(class, Some(parent), Owner::Key(key)))
        });
        self.all[leaf].users += 1;
        leaf
    }

    pub fn close(&mut self, id: usize) {
        let Some(parent) = self.all[id].parent else { return };
        self.all[id].users -= 1;
        if self.all[id].users > 0 {
            return;
        }
        let share = self.all.remove(id);
        match share.owner {
            Owner::Key(key) => self.keys.remove(&(parent, key)),
            Owner::Namespace(name) => self.namespaces[share.class as usize].remove(&name),
            Owner::Class => None,
        };
        self.close(parent);
    }

    /// The share, and then those that it is within.
    pub fn path(&self, leaf: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(leaf), |id| self.all[*id].parent)
    }

    /// Changes the shares of the path, and keeps their places in the lines.
    pub fn along(&mut self, leaf: usize, mut change: impl FnMut(&mut Share)) {
        let mut next = Some(leaf);
        while let Some(id) = next {
            let share = &mut self.all[id];
            let before = (share.waiting > 0).then(|| share.place(id));
            change(share);
            let after = (share.waiting > 0).then(|| share.place(id));
            next = share.parent;
            if let Some(parent) = next.filter(|_| before != after) {
                let line = &mut self.all[parent].line;
                before.inspect(|place| _ = line.remove(place));
                line.extend(after);
            }
        }
    }

    /// Whether the share by itself may start a query, of any cost.
    pub fn has_room(&self, id: usize) -> bool {
        let share = &self.all[id];
        let reserved = self.all[Class::Reserved as usize].running;
        let free = match share.class {
            Class::Reserved => RESERVE.saturating_sub(reserved),
            _ => (self.capacity + reserved).saturating_sub(self.total(|share| share.running)),
        };
        share.running < share.limit(free) && !self.is_held_back(share)
    }

    /// A namespace may always have one query in flight.
    fn is_held_back(&self, share: &Share) -> bool {
        share.class.is_bulk()
            && matches!(share.owner, Owner::Namespace(_))
            && share.running > 0
            && !self.window.has_room(self.bulk)
    }

    pub fn start(&mut self, leaf: usize, cost: usize) {
        self.along(leaf, |share| share.running += cost);
        self.bulk += usize::from(self.all[leaf].class.is_bulk());
    }

    pub fn end(&mut self, leaf: usize, cost: usize) {
        self.along(leaf, |share| share.running -= cost);
        self.bulk -= usize::from(self.all[leaf].class.is_bulk());
    }

    /// No query takes more than a part of the capacity, whatever it costs.
    pub fn clamp_cost(&self, class: Class, cost: usize) -> usize {
        if class == Class::Reserved { 1 } else { cost.min(self.capacity / 4).max(1) }
    }

    /// So that an idle node has room for any one request.
    pub fn clamp_bytes(&self, bytes: usize) -> usize {
        bytes.min(self.memory / 3)
    }

    /// With `has_slack`, a share may be half as large again. It may use one in so many `parts` of that. A few namespaces
    /// can fill their class, so its limit spares one that stays below an eighth of what is free.
    pub fn check_bytes(&self, leaf: usize, bytes: usize, has_slack: bool, parts: usize) -> Result<()> {
        let mut free = self.memory.saturating_sub(self.total(|share| share.bytes) + bytes);
        if self.all[leaf].class == Class::Reserved {
            free = free.max(RESERVE_BYTES.saturating_sub(self.all[Class::Reserved as usize].bytes + bytes));
        }
        if has_slack {
            free += free / 2;
        }
        let is_spared = self.all[leaf].parent.is_some_and(|id| self.all[id].bytes + bytes < free / 8);
        let mut limited = self.path(leaf).filter(|id| !is_spared || self.all[*id].parent.is_some());
        let Some(full) = limited.find(|id| self.all[*id].bytes * parts >= self.all[*id].limit(free)) else {
            return Ok(());
        };
        let problem = format!(
            "this node is overloaded: {} is at its share of the limit of {} MiB for requests and answers",
            self.describe(full),
            self.memory >> 20
        );
        Err(Error::new(ErrorKind::Overloaded, problem))
    }

    pub fn describe(&self, id: usize) -> String {
        let share = &self.all[id];
        let class = share.class.name();
        match &share.owner {
            Owner::Class => format!("the class {class}"),
            Owner::Namespace(name) => format!("the namespace {name:?} in the class {class}"),
            Owner::Key(_) => format!("this key in the class {class}"),
        }
    }

    pub fn class_and_namespace(&self, leaf: usize) -> (Class, Arc<str>) {
        let name = |id| match &self[id].owner {
            Owner::Namespace(name) => Some(name.clone()),
            _ => None,
        };
        (self.all[leaf].class, self.path(leaf).find_map(name).unwrap_or_default())
    }

    pub fn loads(&self) -> impl Iterator<Item = ((Class, Arc<str>), Load)> {
        self.namespaces.iter().flatten().map(|(name, id)| {
            let Share { class, requests, running, waiting, bytes, .. } = self.all[*id];
            ((class, name.clone()), Load { requests, running, waiting, bytes, refused: 0 })
        })
    }

    fn total(&self, amount: impl Fn(&Share) -> usize) -> usize {
        (0..Class::ALL.len()).map(|id| amount(&self.all[id])).sum()
    }
}

impl Index<usize> for Shares {
    type Output = Share;

    fn index(&self, id: usize) -> &Share {
        &self.all[id]
    }
}

impl IndexMut<usize> for Shares {
    fn index_mut(&mut self, id: usize) -> &mut Share {
        &mut self.all[id]
    }
}
