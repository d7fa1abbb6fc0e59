//! Pairs the exporters in the settings with the outboxes from before a reload or a restart.

use std::collections::BTreeMap;

use super::Pipeline;
use crate::config::{Exporter, Temporality};
use crate::engine::Engine;
use crate::export::delta::Ledger;
use crate::export::{Account, Outbox, Queue};
use crate::model::drops::DropReason;
use crate::state::StoredExporter;

impl Pipeline {
    pub(super) fn restore_outboxes(&mut self, stored: BTreeMap<u64, StoredExporter>, exporters: &[Exporter]) {
        for (place, (slot, StoredExporter { state, requests })) in stored.into_iter().enumerate() {
            let queue = Queue::from(requests);
            // Requests whose account is lost most likely belong to the exporter in their place.
            let settings = exporters.get(place).cloned().unwrap_or_default();
            let newest = queue.iter().last().map(|batch| (batch.sequence.saturating_add(1), batch.time));
            let (next_sequence, exported) = newest.unwrap_or_default();
            let account = state.map(Account::from).unwrap_or_else(|| {
                self.with_settled_ledgers(Account { next_sequence, exported, ..Account::new(&settings) })
            });
            self.outboxes.push(Outbox::new(slot, settings, account, queue));
        }
    }

    pub(super) fn match_outboxes(&mut self) {
        let exporters = self.settings().exporters.clone();
        let mut old = std::mem::take(&mut self.outboxes);
        let mut slots = old.iter().map(|outbox| outbox.slot.wrapping_add(1)).max().unwrap_or_default()..;
        let mut take = |exporter: &Exporter, same_endpoint: bool| {
            let wanted = Account::new(exporter);
            let fits = |Outbox { account, .. }: &Outbox| {
                account.temporality == wanted.temporality
                    && (!same_endpoint || account.endpoint == wanted.endpoint)
            };
            old.iter().position(fits).map(|place| old.remove(place))
        };
        // An endpoint that has changed is taken to be corrected, and gets the backlog.
        let exact: Vec<_> = exporters.iter().map(|exporter| take(exporter, true)).collect();
        for (exporter, exact) in exporters.into_iter().zip(exact) {
            let outbox = match exact.or_else(|| take(&exporter, false)) {
                Some(outbox) => self.adapt(outbox, exporter),
                None => {
                    let account = self.with_settled_ledgers(Account::new(&exporter));
                    Outbox::new(slots.next().unwrap_or_default(), exporter, account, Queue::default())
                }
            };
            self.outboxes.push(outbox);
        }
        old.into_iter().for_each(|outbox| self.discard(&outbox));
        if let Some(store) = &mut self.store {
            self.outboxes
                .iter()
                .for_each(|outbox| store.save_exporter(outbox.slot, &(&outbox.account).into()));
        }
    }

    fn adapt(&self, mut outbox: Outbox, settings: Exporter) -> Outbox {
        let wanted = Account::new(&settings);
        outbox.account.endpoint = wanted.endpoint;
        if std::mem::replace(&mut outbox.account.layout, wanted.layout) != wanted.layout {
            for (key, ledger) in &mut outbox.account.ledgers {
                let engine = self.targets.get(key).map(|watched| &watched.engine);
                engine.inspect(|engine| ledger.change_layout(&engine.snapshot(wanted.layout, 0)));
            }
        }
        outbox.settings = settings;
        outbox
    }

    /// An exporter that is new, or whose account is lost, must not send all history as one delta.
    fn with_settled_ledgers(&self, mut account: Account) -> Account {
        if account.temporality == Temporality::Delta {
            let time = self.last_export.max(account.exported);
            let settle = |engine: &Engine| Ledger::settled(&engine.snapshot(account.layout, time));
            account.ledgers =
                self.targets.iter().map(|(key, watched)| (*key, settle(&watched.engine))).collect();
        }
        account
    }

    fn discard(&mut self, outbox: &Outbox) {
        let points = outbox.queue.iter().map(|batch| batch.items).sum();
        if points > 0 {
            tracing::warn!(
                "{points} undelivered points are dropped, since their exporter is gone from the settings"
            );
            self.count_drop(DropReason::ExporterRemoved, points);
        }
        if let Some(store) = &mut self.store {
            outbox.queue.iter().for_each(|batch| store.remove_request(outbox.slot, batch.sequence));
            store.remove_exporter(outbox.slot);
        }
    }
}
