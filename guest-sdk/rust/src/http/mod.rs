//! Calls to the upstreams that the stage is granted. `http://NAME/path` addresses the one called
//! NAME; the host supplies its real address and its secrets.
//!
//! ```
//! use wasmill_sdk::http::{Request, Response};
//! use wasmill_sdk::{Message, Output, Result, testing::Stage};
//!
//! fn quote(_: &Message) -> Result<Output> {
//!     let price: u32 = Request::get("http://shop/price").send()?.json()?;
//!     Output::json(&price)
//! }
//!
//! let stage = Stage::new(quote, "{}").unwrap().mock_http(|_| Ok(Response::new(200, "7")));
//! assert_eq!(stage.handle(&Message::null()).unwrap()[0].text(), "7");
//! ```

mod request;
mod response;
mod status;

pub use request::Request;
pub use response::Response;

fn find_header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let (_, value) = headers
        .iter()
        .find(|(found, _)| found.eq_ignore_ascii_case(name))?;
    Some(value)
}
