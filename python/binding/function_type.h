// What a `fusee._core.Function` holds.
#pragma once

#include "binding/callable.h"

namespace fusee::binding {

struct FunctionBody {
  FunctionBody(Callee callee, std::string name, const Options& options)
      : callee(std::move(callee)), function(std::move(name), options) {}

  py::object call(const Arguments& arguments) {
    if (!callee.is_dynamo_graph) return answer(arguments);
    // The graph already holds what modes did. Where it holds what subclasses did, Dynamo switches those off.
    const FunctionModePause pause;
    return answer(arguments);
  }

  py::object answer(const Arguments& arguments) {
    Call call(callee, arguments);
    function(call);
    return call.take_result();
  }

  Callee callee;
  api::Function function;
};

using FunctionObject = Callable<FunctionBody>;

}  // namespace fusee::binding
