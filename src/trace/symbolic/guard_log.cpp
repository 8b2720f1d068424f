#include "trace/symbolic/guard_log.h"

#include <iostream>
#include <sstream>

#include "sym/transcript.h"
#include "trace/hook.h"
#include "trace/schema.h"

namespace fusee::tracing {

GuardLog::GuardLog(const sym::Scope& scope, const Verdict& verdict)
    : scope_(&scope), verdict_(&verdict), transcript_(scope.transcript()) {
  transcript_->locate = [&verdict] { return verdict.location(); };
}

GuardLog::~GuardLog() { transcript_->locate = nullptr; }

void GuardLog::print(const char* when, const c10::OperatorHandle& op) {
  const std::string& outermost = Hook::enclosing_operator();
  const std::string within = outermost.empty() || outermost == op.operator_name().name ? "" : " of " + outermost;
  std::istringstream lines(scope_->str());
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (!printed_.insert(line).second) continue;
    std::cerr << c10::str("fusee: ", line, "  (", verdict_->location(), " ", when, " ", name_of(op), within, ")\n");
  }
}

}  // namespace fusee::tracing
