//! A consumer group. As in Kafka, it fences by generation and knows nothing of who writes what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::PARTITIONS;

const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

pub enum Rebalance {
    Assign(i32),
    Revoke { partitions: Vec<i32>, lost: bool },
}

#[derive(Default)]
pub struct Member {
    pub bell: Arc<Notify>,
    pub news: VecDeque<Rebalance>,
    pub silent_since: Option<Instant>,
    standing: Standing,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Joined,
    /// With the last generation that it knew.
    Expelled(u64),
    ToldSo(u64),
}

#[derive(Default)]
pub struct Group {
    pub members: BTreeMap<usize, Member>,
    pub generation: u64,
    owners: BTreeMap<i32, usize>,
    asked_back: BTreeSet<i32>,
}

impl Group {
    pub fn generation_known_to(&self, id: usize) -> Option<u64> {
        Some(match self.members.get(&id)?.standing {
            Standing::Joined => self.generation,
            Standing::Expelled(last) | Standing::ToldSo(last) => last,
        })
    }

    pub fn revoke_some(&mut self, id: usize, random: &mut Rng) {
        let owned = self
            .owners
            .iter()
            .filter(|(_, owner)| **owner == id)
            .map(|(partition, _)| *partition);
        let partitions: Vec<_> = owned
            .filter(|partition| random.bool() && self.asked_back.insert(*partition))
            .collect();
        if let Some(member) = self.members.get_mut(&id).filter(|_| !partitions.is_empty()) {
            member.news.push_back(Rebalance::Revoke {
                partitions,
                lost: false,
            });
        }
    }

    pub fn hand_back(&mut self, id: usize, partitions: &[i32], lost: bool) {
        self.free(|partition, owner| owner == id && partitions.contains(&partition));
        if let Some(member) = self.members.get_mut(&id).filter(|_| lost) {
            member.standing = Standing::Joined;
        }
    }

    pub fn leave(&mut self, id: usize) {
        self.members.remove(&id);
        self.free(|_, owner| owner == id);
    }

    /// Expels the silent, tells some of those who woke, and finds owners. Returns how many it expelled.
    pub fn tick(&mut self, random: &mut Rng) -> usize {
        let mut expelled = Vec::new();
        for (id, member) in &mut self.members {
            match (member.standing, member.silent_since) {
                (Standing::Joined, Some(since)) if since.elapsed() > SESSION_TIMEOUT => {
                    member.standing = Standing::Expelled(self.generation);
                    expelled.push(*id);
                }
                (Standing::Expelled(last), None) if random.bool() => {
                    member.standing = Standing::ToldSo(last);
                    let partitions = (0..PARTITIONS as i32).collect();
                    member.news.push_back(Rebalance::Revoke {
                        partitions,
                        lost: true,
                    });
                }
                _ => {}
            }
        }
        if !expelled.is_empty() {
            self.free(|_, owner| expelled.contains(&owner));
        }
        for partition in 0..PARTITIONS as i32 {
            let joined = self
                .members
                .iter_mut()
                .filter(|(_, member)| member.standing == Standing::Joined);
            let heir = random.choice(joined.collect::<Vec<_>>());
            if let Some((id, member)) = heir.filter(|_| !self.owners.contains_key(&partition)) {
                self.owners.insert(partition, *id);
                member.news.push_back(Rebalance::Assign(partition));
            }
        }
        self.ring();
        expelled.len()
    }

    pub fn ring(&self) {
        self.members
            .values()
            .for_each(|member| member.bell.notify_one());
    }

    fn free(&mut self, is_freed: impl Fn(i32, usize) -> bool) {
        self.owners
            .retain(|partition, owner| !is_freed(*partition, *owner));
        self.asked_back
            .retain(|partition| self.owners.contains_key(partition));
        self.generation += 1;
    }
}
