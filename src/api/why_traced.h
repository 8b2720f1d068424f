// Says why none of a function's variants can answer a call.
#pragma once

#include <string>

#include "api/variants.h"

namespace fusee::api {

/// How the call differs from the variant that it comes closest to. Empty if there is none that turns it away.
std::string tell_closest_difference(Invocation& call, const VariantList<CompiledVariant>& compiled,
                                    const VariantList<EagerVariant>& eager);

}  // namespace fusee::api
