//! Chooses the operation that a request names.

mod read;
mod status;

use http::Method;

use crate::call::Call;
use crate::exception::{Class, Exception, Result};
use crate::parameters::invalid;
use crate::reply::Reply;

/// WebHDFS's operations, by the method that each needs.
const PROTOCOL: [(Method, &str); 4] = [
    (
        Method::GET,
        "OPEN GETFILESTATUS LISTSTATUS LISTSTATUS_BATCH GETCONTENTSUMMARY GETQUOTAUSAGE \
         GETFILECHECKSUM GETHOMEDIRECTORY GETDELEGATIONTOKEN GETTRASHROOT GETTRASHROOTS GETXATTRS \
         LISTXATTRS GETACLSTATUS CHECKACCESS GETFILEBLOCKLOCATIONS GET_BLOCK_LOCATIONS GETSTATUS \
         GETSERVERDEFAULTS GETLINKTARGET GETFILELINKSTATUS GETALLSTORAGEPOLICY GETSTORAGEPOLICY \
         GETECPOLICY GETECPOLICIES GETECCODECS GETSNAPSHOTDIFF GETSNAPSHOTDIFFLISTING \
         GETSNAPSHOTLIST GETSNAPSHOTTABLEDIRECTORYLIST",
    ),
    (
        Method::PUT,
        "CREATE MKDIRS RENAME CREATESYMLINK SETREPLICATION SETOWNER SETPERMISSION SETTIMES \
         RENEWDELEGATIONTOKEN CANCELDELEGATIONTOKEN MODIFYACLENTRIES REMOVEACLENTRIES \
         REMOVEDEFAULTACL REMOVEACL SETACL SETXATTR REMOVEXATTR SETQUOTA SETQUOTABYSTORAGETYPE \
         ALLOWSNAPSHOT DISALLOWSNAPSHOT CREATESNAPSHOT RENAMESNAPSHOT SETSTORAGEPOLICY \
         SATISFYSTORAGEPOLICY ENABLEECPOLICY DISABLEECPOLICY SETECPOLICY",
    ),
    (Method::POST, "APPEND CONCAT TRUNCATE UNSETSTORAGEPOLICY UNSETECPOLICY"),
    (Method::DELETE, "DELETE DELETESNAPSHOT"),
];

pub(crate) async fn answer(call: Call<'_>) -> Result<Reply> {
    let operation = call.parameters.text("op").ok_or_else(|| {
        Class::UNSUPPORTED.because("The request names no operation; add one such as op=LISTSTATUS")
    })?;
    match (&call.head.method, operation.to_ascii_uppercase().as_str()) {
        (&Method::GET, "OPEN") => read::open(call).await,
        (&Method::GET, "GETFILESTATUS") => status::get(call).await,
        (&Method::GET, "LISTSTATUS") => status::list(call).await,
        (method, operation) => Err(refusal(method, operation)),
    }
}

fn refusal(method: &Method, operation: &str) -> Exception {
    match PROTOCOL.iter().find(|(_, names)| names.split(' ').any(|name| name == operation)) {
        Some((needed, _)) if needed == method => Class::UNSUPPORTED.because(format!(
            "{operation} is not supported; this gateway has OPEN, GETFILESTATUS and LISTSTATUS"
        )),
        _ => invalid("op", operation, &format!("a {method} operation")),
    }
}
