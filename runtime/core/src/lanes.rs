//! One queue per live session, of which only the head may run.

use std::collections::VecDeque;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::routing::LaneId;

/// Items of one lane start one at a time, in order. Ready lanes take turns.
#[derive(Debug)]
pub struct Lanes<T> {
    ready: VecDeque<(LaneId, T)>,
    /// Has an entry just while the lane's head is ready or running, so an idle lane costs nothing.
    behind_head: HashMap<LaneId, VecDeque<T>>,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self {
            ready: VecDeque::new(),
            behind_head: HashMap::new(),
        }
    }
}

impl<T> Lanes<T> {
    pub fn push(&mut self, lane: LaneId, item: T) {
        match self.behind_head.entry(lane) {
            Entry::Occupied(queue) => queue.into_mut().push_back(item),
            Entry::Vacant(idle) => {
                idle.insert(VecDeque::new());
                self.ready.push_back((lane, item));
            }
        }
    }

    pub fn is_live(&self, lane: LaneId) -> bool {
        self.behind_head.contains_key(&lane)
    }

    /// For a head that was started without being pushed. The lane waits until [`Self::finish`].
    pub fn occupy(&mut self, lane: LaneId) {
        self.behind_head.entry(lane).or_default();
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The head of the lane whose turn it is. That lane waits until [`Self::finish`].
    pub fn start(&mut self) -> Option<(LaneId, T)> {
        self.ready.pop_front()
    }

    /// Sends the lane's next item, if any, to the back of the turn order.
    pub fn finish(&mut self, lane: LaneId) {
        let Entry::Occupied(mut queue) = self.behind_head.entry(lane) else {
            return;
        };
        match queue.get_mut().pop_front() {
            Some(item) => self.ready.push_back((lane, item)),
            None => drop(queue.remove()),
        }
    }

    /// The heads that wait for their turn.
    pub fn ready(&self) -> impl Iterator<Item = &T> {
        self.ready.iter().map(|(_, item)| item)
    }

    /// How many items wait behind the lane's head.
    pub fn behind(&self, lane: LaneId) -> usize {
        self.behind_head.get(&lane).map_or(0, VecDeque::len)
    }

    /// Lanes with an item that is queued or running.
    pub fn live(&self) -> usize {
        self.behind_head.len()
    }
}
