//! Divides a test's clients among its groups, its generators and its servers.

use std::ops::Range;

use crate::group::Group;
use crate::load_test::LoadTest;

/// The clients of one group on one server, in one generator.
pub struct Cohort {
    pub group: Group,
    /// The server's position among the test's.
    pub server: usize,
    /// Their numbers, in ascending order.
    pub clients: Vec<usize>,
}

/// The group of client 0, 1, 2 and so on, by smooth weighted round-robin. So the first N clients are
/// divided as evenly as possible for every N: shares of 3 and 1 give 0, 0, 1, 0.
fn assign_groups(groups: &[Group]) -> impl Iterator<Item = usize> {
    let total: i64 = groups.iter().map(|group| i64::from(group.share)).sum();
    let mut credit = vec![0; groups.len()];
    std::iter::from_fn(move || {
        credit.iter_mut().zip(groups).for_each(|(credit, group)| *credit += i64::from(group.share));
        let group = (0..credit.len()).rev().max_by_key(|&group| credit[group])?;
        credit[group] -= total;
        Some(group)
    })
}

/// The generator and the server of each position when the clients are lined up group by group. Both go round, so
/// each gets an equal part of every group. The servers move on by one when the two rounds end together, or
/// some generators would never meet some servers.
fn place(position: usize, generators: usize, servers: usize, both_rounds: usize) -> (usize, usize) {
    (position % generators, (position + position / both_rounds) % servers)
}

impl LoadTest {
    /// How many of this many clients each group gets.
    fn group_sizes(&self, clients: usize) -> Vec<usize> {
        let mut sizes = vec![0; self.groups.len()];
        assign_groups(&self.groups).take(clients).for_each(|group| sizes[group] += 1);
        sizes
    }

    /// This generator's part of the clients with these numbers. A client's group does not depend on how many
    /// generators or servers there are.
    pub(crate) fn cohorts(&self, numbers: Range<usize>) -> Vec<Cohort> {
        let (generators, servers) = (self.generators, self.servers.len());
        let both_rounds = (generators..).step_by(generators).find(|all| all % servers == 0).unwrap_or(1);
        let starts = |end: &mut usize, size: usize| Some(std::mem::replace(end, *end + size));
        let mut positions: Vec<usize> = self.group_sizes(numbers.len()).into_iter().scan(0, starts).collect();
        let mut clients = vec![Vec::new(); self.groups.len() * servers];
        for (client, group) in numbers.zip(assign_groups(&self.groups)) {
            let (generator, server) = place(positions[group], generators, servers, both_rounds);
            positions[group] += 1;
            if generator == self.generator {
                clients[group * servers + server].push(client);
            }
        }
        let cohort = |(index, clients): (usize, Vec<usize>)| Cohort {
            group: self.groups[index / servers].clone(),
            server: index % servers,
            clients,
        };
        clients.into_iter().enumerate().filter(|(_, clients)| !clients.is_empty()).map(cohort).collect()
    }

    /// A group whose share is above zero, but too small for a single client.
    pub(crate) fn empty_group(&self) -> Option<&Group> {
        let mut sizes = self.groups.iter().zip(self.group_sizes(self.schedule.peak()));
        sizes.find(|&(group, size)| group.share > 0 && size == 0).map(|(group, _)| group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::idle_group;

    fn groups(shares: &[u32]) -> Vec<Group> {
        shares.iter().enumerate().map(|(index, &share)| idle_group(&index.to_string()).share(share)).collect()
    }

    #[test]
    fn groups_are_mixed_from_the_start() {
        assert!(assign_groups(&groups(&[3, 1])).take(8).eq([0, 0, 1, 0, 0, 0, 1, 0]));
    }

    #[test]
    fn every_generator_and_every_server_gets_the_same_mix_all_through_a_ramp() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let drawn: Vec<u32> = (0..rng.usize(1..5)).map(|_| rng.u32(1..6)).collect();
            let (shares, generators) = if case == 0 { (vec![3, 1], 4) } else { (drawn, rng.usize(1..7)) };
            let (servers, peak) = (rng.usize(1..5), rng.usize(1..400));
            let test = LoadTest {
                groups: groups(&shares),
                servers: vec![String::new(); servers],
                ..LoadTest::new("")
            };
            let mut all = Vec::new();
            for index in 0..generators {
                let cohorts = test.clone().generator(index, generators).cohorts(0..peak);
                let own: usize = cohorts.iter().map(|cohort| cohort.clients.len()).sum();
                assert_eq!(own, peak.saturating_sub(index).div_ceil(generators), "as the report says");
                for Cohort { group, server, clients } in cohorts {
                    all.extend(
                        clients.into_iter().map(|client| (client, group.name.clone(), [index, server])),
                    );
                }
            }
            all.sort();
            assert!(all.iter().map(|one| one.0).eq(0..peak));
            let ramp = &all[..rng.usize(..=peak)];
            for (group, (axis, parts, slack)) in test
                .groups
                .iter()
                .flat_map(|group| [(0, generators, 1), (1, servers, 2)].map(|axis| (group, axis)))
            {
                let size =
                    |part| ramp.iter().filter(|one| one.1 == group.name && one.2[axis] == part).count();
                let sizes: Vec<usize> = (0..parts).map(size).collect();
                assert!(
                    sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= slack,
                    "{case}: {sizes:?}"
                );
            }
        }
    }
}
