//! `wasi:http`: the same upstreams, with both bodies streamed.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use wasmtime_wasi_http::{
    Error as WasiError, ForbiddenHeaderFilter, RequestOptions, WasiBody, WasiHttpCtx,
    WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::Host;
use super::outside::Outside;
use crate::upstream::{self, Error, ErrorKind, Exchange, Timeouts, limits};

type Pending<T> = Box<dyn Future<Output = Result<T, WasiError>> + Send>;

pub fn context() -> WasiHttpCtx {
    let mut context = WasiHttpCtx::new();
    context.set_field_size_limit(limits::REQUEST_HEADER_BYTES);
    context
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        // The hooks cannot see the call, so they must have its caller before they need it.
        self.introduce_call();
        WasiHttpCtxView {
            hooks: &mut self.outside,
            table: &mut self.resources,
            ctx: &mut self.wasi_http,
        }
    }
}

impl WasiHttpHooks for Outside {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        self.uses_error_codes = true;
        let exchange = self.streamed_exchange(request, options.unwrap_or_default());
        if let (Err(error), Ok(caller)) = (&exchange, self.caller()) {
            caller.note_error(Some(error));
        }
        Box::new(async move {
            let response = exchange?.run().await?;
            let response = response.map(|body| body.map_err(WasiError::from).boxed_unsync());
            Ok((response, Box::new(future::ok(())) as Pending<()>))
        })
    }

    // Headers are left to the policy that both interfaces share.
    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        Arc::new(|_| false)
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        limits::WAITING_WRITES
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        limits::WRITE_BYTES
    }
}

impl Outside {
    fn streamed_exchange(
        &self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Exchange, Error> {
        let caller = self.caller()?;
        let (head, body) = request.into_parts();
        let open = self.open_uploads.clone();
        let unfinished = move |_| {
            let _counted_while_the_body_lives = &open;
            ErrorKind::Abandoned.because("the plugin did not finish the body")
        };
        let body = if body.is_end_stream() {
            upstream::whole_body(Bytes::new())
        } else {
            // Trailers would be headers that the policy never saw.
            let data = body.map_frame(|frame| Frame::data(frame.into_data().unwrap_or_default()));
            data.map_err(unfinished).boxed_unsync()
        };
        let request = upstream::Request {
            method: head.method,
            url: &head.uri.to_string(),
            headers: upstream::headers_from_pairs(&head.headers)?,
            body,
            timeouts: Timeouts {
                first_byte: options.first_byte_timeout,
                between_bytes: options.between_bytes_timeout,
            },
        };
        Exchange::new(&self.blueprint.grants, caller, request)
    }
}

impl From<Error> for WasiError {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Refused => Self::HttpRequestDenied,
            ErrorKind::TooLarge => Self::HttpResponseBodySize(None),
            ErrorKind::Encoded => Self::HttpResponseContentCoding(None),
            ErrorKind::Withheld => Self::DestinationUnavailable,
            ErrorKind::Unreachable => Self::ConnectionRefused,
            ErrorKind::Broken => Self::ConnectionTerminated,
            ErrorKind::TimedOut => Self::HttpResponseTimeout,
            ErrorKind::Abandoned => Self::InternalError(Some(error.reason)),
        }
    }
}
