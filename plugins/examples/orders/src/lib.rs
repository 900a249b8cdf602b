//! Awards points for paid orders, and cancels those that are not paid in time. The session is the
//! customer. The pipeline's `dedup` drops resent events, so this code never meets one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Output, Result, Timer, state, timers};

const POINTS: &str = "points";
const CENTS_PER_POINT: u64 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(with = "humantime_serde")]
    pay_within: Duration,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    Created(Order),
    Paid { order: String },
}

#[derive(Deserialize, Serialize)]
struct Order {
    customer: String,
    order: String,
    cents: u64,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Update {
    Open(Order),
    Paid {
        #[serde(flatten)]
        order: Order,
        /// The customer's total so far.
        points: u64,
    },
    Cancelled(Order),
}

wasmill_sdk::stage!(handle, on_timer = cancel);

fn handle(message: &Message, settings: &Settings) -> Result<Output> {
    match message.json()? {
        Event::Created(order) => open(order, settings.pay_within),
        Event::Paid { order } => pay(&order),
    }
}

/// Names both an open order's state and its timer.
fn name_of(order: &str) -> String {
    format!("order/{order}")
}

fn open(order: Order, pay_within: Duration) -> Result<Output> {
    let name = name_of(&order.order);
    if state::get::<Order>(&name)?.is_some() {
        return Err(format!("the order {:?} is already open", order.order).into());
    }
    state::set(&name, &order)?;
    timers::set(&name, pay_within, &())?;
    Output::json(&Update::Open(order))
}

fn pay(order: &str) -> Result<Output> {
    let name = name_of(order);
    let Some(order) = state::take::<Order>(&name)? else {
        // Money came for an order that is cancelled or unknown, so someone must refund it.
        return Ok(Output::keep().route("refunds"));
    };
    timers::cancel(&name);
    let points = state::update(POINTS, |points: &mut u64| {
        *points = points.saturating_add(order.cents / CENTS_PER_POINT);
    })?;
    Output::json(&Update::Paid { order, points })
}

fn cancel(timer: &Timer) -> Result<Option<Output>> {
    let order = state::take(timer.name())?;
    order
        .map(|order| Output::json(&Update::Cancelled(order)))
        .transpose()
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::Failure;
    use wasmill_sdk::testing::{Emitted, Stage};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn shop() -> Stage {
        Stage::with_timers(handle, cancel, r#"{"pay_within":"30m"}"#).unwrap()
    }

    fn send(shop: &Stage, kind: &str, customer: &str, order: &str) -> Result<Emitted> {
        let event = format!(
            r#"{{"type":"{kind}","customer":"{customer}","order":"{order}","cents":1250}}"#
        );
        Ok(shop
            .handle(&Message::new(event).with_session(customer))?
            .remove(0))
    }

    #[test]
    fn paid_orders_add_up_per_customer_and_are_never_cancelled() {
        let shop = shop();
        let buy = |customer, order| {
            send(&shop, "created", customer, order).unwrap();
            send(&shop, "paid", customer, order).unwrap()
        };
        buy("ada", "A");
        buy("bo", "B");
        assert_eq!(
            buy("ada", "C").text(),
            r#"{"status":"paid","customer":"ada","order":"C","cents":1250,"points":24}"#
        );
        assert_eq!(shop.state("bo", POINTS), Some(12));
        assert_eq!(shop.pending_timers("ada"), [""; 0]);
    }

    #[test]
    fn an_unpaid_order_is_cancelled_and_a_late_payment_is_refunded() {
        let shop = shop();
        send(&shop, "created", "ada", "A").unwrap();
        assert_eq!(shop.advance(29 * MINUTE), Ok(vec![]));
        assert_eq!(
            shop.advance(MINUTE).unwrap()[0].text(),
            r#"{"status":"cancelled","customer":"ada","order":"A","cents":1250}"#
        );
        let late = send(&shop, "paid", "ada", "A").unwrap();
        assert_eq!(late.route.as_deref(), Some("refunds"));
        assert_eq!(shop.state::<u64>("ada", POINTS), None);
    }

    #[test]
    fn an_open_order_cannot_be_created_again() {
        let shop = shop();
        send(&shop, "created", "ada", "A").unwrap();
        let expected = Failure::permanent(r#"the order "A" is already open"#);
        assert_eq!(send(&shop, "created", "ada", "A"), Err(expected));
    }
}
