// A Python call and its signature in the user's terms: what `api::Invocation` is asked for messages and for `explain`.
#pragma once

#include "binding/call.h"

namespace fusee::explain {

api::Labels label(const binding::Callee& callee, const binding::Signature& signature);

/// For a call that does not have the signature.
std::string tell_difference(const binding::Callee& callee, const binding::Signature& signature,
                            const binding::Arguments& arguments);

}  // namespace fusee::explain
