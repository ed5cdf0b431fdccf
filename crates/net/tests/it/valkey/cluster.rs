//! A cluster, through slot migration and failover.

use super::*;

fn node() -> Option<Valkey> {
    Valkey::start("--cluster-enabled yes --cluster-port SPARE_PORT --cluster-allow-replica-migration no")
}

fn id(node: &Valkey) -> String {
    node.ask("CLUSTER MYID")
}

/// Gives each node its range of slots, if it has one, and waits until all agree.
fn join(members: &[(&Valkey, &str)]) {
    for (epoch, (node, slots)) in (1..).zip(members) {
        node.order(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
        if !slots.is_empty() {
            node.order(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        }
    }
    for (index, (node, _)) in members.iter().enumerate() {
        for (other, _) in &members[..index] {
            node.order(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port, other.spare_port));
        }
    }
    for (node, _) in members {
        members.iter().for_each(|(other, _)| node.wait_for("CLUSTER NODES", &id(other)));
        node.wait_for("CLUSTER INFO", "cluster_state:ok");
    }
}

/// Registers tickets until one lands on `node`.
fn ticket_on(node: &Valkey, store: &ValkeyStore) -> (TicketId, String) {
    eventually(|| try_register(store).and_then(|ticket| Some((ticket, key(node, ticket)?)))).unwrap()
}

/// Moves the slot of `key`, and calls `midway` when both nodes have the key.
fn migrate(key: &str, from: &Valkey, to: &Valkey, midway: impl FnOnce()) {
    let slot = from.ask(&format!("CLUSTER KEYSLOT {key}"));
    to.order(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
    from.order(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
    from.order(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000 COPY", to.port));
    midway();
    for left in from.ask(&format!("CLUSTER GETKEYSINSLOT {slot} 100")).lines() {
        from.ask(&format!("MIGRATE 127.0.0.1 {} {left} 0 60000 REPLACE", to.port));
    }
    for node in [to, from] {
        node.order(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to)));
    }
    let epoch = to
        .ask("CLUSTER INFO")
        .lines()
        .find_map(|line| line.strip_prefix("cluster_my_epoch:"))
        .unwrap()
        .to_owned();
    from.wait_for("CLUSTER INFO", &format!("cluster_current_epoch:{epoch}"));
}

#[test]
fn any_node_leads_to_every_shard_and_a_lost_shard_is_named() {
    let (Some(a), Some(b), Some(mut c)) = (node(), node(), node()) else { return };
    join(&[(&a, "0 5000"), (&b, "5001 11000"), (&c, "11001 16383")]);
    let (store, other) = (open(&a), open(&c));
    store.health().unwrap();
    for _ in 0..50 {
        assert_works(&store, &other);
        assert_eq!(wait(store.register(8, LIFETIME)).len(), 8);
    }
    let [on_a, _, on_c] = [&a, &b, &c].map(|node| ticket_on(node, &store).0);
    for node in [&a, &b] {
        node.order("CONFIG SET cluster-require-full-coverage no");
    }
    c.kill();
    assert_goes_down(&other, &format!("node 127.0.0.1:{}", c.port));
    assert!(claim(&other, on_a) && !claim(&other, on_c));
}

#[test]
fn a_slot_that_leaves_and_returns_revives_no_ticket() {
    let (Some(a), Some(b)) = (node(), node()) else { return };
    join(&[(&a, "0 8000"), (&b, "8001 16383")]);
    let (store, other) = (open(&a), open(&b));
    let (ticket, name) = ticket_on(&a, &store);
    migrate(&name, &a, &b, || assert!(claim(&store, ticket)));
    assert!(key(&b, ticket).is_some());
    assert!(!claim(&store, ticket));
    migrate(&name, &b, &a, || {});
    assert!(key(&a, ticket).is_some());
    assert!(!claim(&store, ticket) && !claim(&other, ticket));
    (0..20).for_each(|_| assert_works(&store, &other));
}

#[test]
fn a_failover_is_followed_and_revives_no_ticket() {
    let (Some(mut primary), Some(replica)) = (node(), node()) else { return };
    join(&[(&primary, "0 16383"), (&replica, "")]);
    replica.order(&format!("CLUSTER REPLICATE {}", id(&primary)));
    replica.wait_for("INFO replication", "master_link_status:up");
    let store = open(&primary);
    // CLUSTER SLOTS lists a replica only once it has received something.
    register(&store);
    primary.wait_for("CLUSTER SLOTS", &id(&replica));
    let store = open(&primary);
    let ticket = register(&store);
    eventually(|| key(&replica, ticket)).unwrap();

    replica.order("CONFIG SET primaryauth wrong");
    primary.ask("CLIENT KILL TYPE replica");
    assert!(claim(&store, ticket));
    primary.kill();
    assert_goes_down(&store, &primary.port.to_string());
    replica.order("CLUSTER FAILOVER TAKEOVER");
    assert_comes_back(&store);
    assert!(key(&replica, ticket).is_some());
    assert!(!claim(&store, ticket));
    assert_works(&store, &open(&replica));
}
