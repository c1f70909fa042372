//! Asking a database node about itself: its clock, its schema or its settings.

use std::sync::Arc;

use scylla::cluster::Node;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::statement::{Consistency, Statement};

/// A statement that is sent to `node` and to no other, and that needs no other to answer.
pub fn statement_for_node(node: &Arc<Node>, text: &str) -> Statement {
    let alone = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::Node(node.clone()), None);
    let mut statement = Statement::new(text);
    statement.set_consistency(Consistency::One);
    statement.set_load_balancing_policy(Some(alone));
    statement
}
