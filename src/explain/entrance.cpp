// `explain()` of a function that was compiled in C++.
#include <fusee/detail/core.h>

#include "explain/text.h"

namespace fusee::detail {

std::string FunctionCore::explain() const { return print(explain::make_report(*function_)); }

}  // namespace fusee::detail
