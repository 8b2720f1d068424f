// A graph from a text can make the algebra or ATen throw anything. Callers get one kind of error.
#pragma once

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <fusee/error.h>

#include <exception>

namespace fusee::graph {

inline constexpr const char* kInvalidGraph = "fusee: invalid graph: ";

/// What `work` gives. Any other exception than fusee::Error and a lack of memory becomes one, with `context` before it.
template <class Work, class... Words>
auto with_context(Work work, const Words&... context) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const c10::Error& cause) {
    throw Error(c10::str(context..., cause.what_without_backtrace()));
  } catch (const std::exception& cause) {
    throw Error(c10::str(context..., cause.what()));
  }
}

}  // namespace fusee::graph
