//! The functions that this build lacks. They are there all the same, so that one header and one C# library suit every build.
//!
//! They ignore their arguments, which C's calling convention leaves to the caller to clean up.

#[allow(unused_macros, reason = "a build for Linux with the server has everything")]
macro_rules! unavailable {
    ($needs:literal: $($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> crate::status::tickwire_status {
            use crate::status::{TICKWIRE_ERROR_SYSTEM, failure, guard};
            guard(|| Err(failure(TICKWIRE_ERROR_SYSTEM, concat!(stringify!($name), " needs ", $needs))))
        }
    )+};
}

#[cfg(not(all(feature = "server", target_os = "linux")))]
unavailable!("a library that was built for Linux with the feature `server`":
    tickwire_server_bind tickwire_handlers_bind tickwire_handlers_drain
    tickwire_restart_start tickwire_restart_is_requested tickwire_restart_give_way tickwire_restart_destroy);

#[cfg(not(feature = "server"))]
unavailable!("a library that was built with the feature `server`":
    tickwire_serve_metrics tickwire_serve_inspection tickwire_endpoint_address tickwire_endpoint_destroy
    tickwire_agones_start tickwire_agones_has_shut_down tickwire_agones_destroy);

#[cfg(not(all(feature = "server", unix)))]
unavailable!("a library that was built for Unix with the feature `server`": tickwire_serve_on tickwire_endpoint_descriptor);

#[cfg(not(unix))]
unavailable!("Unix": tickwire_event_fd tickwire_state_add_descriptor tickwire_state_take_descriptor);
