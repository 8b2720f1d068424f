#include "trace/gradients/accumulation.h"

#include "trace/hook.h"

namespace fusee::tracing {

void AccumulationWatch::suspect(AliasId alias, std::string_view deed) {
  refuse();
  suspicion_ = {alias, blame(verdict_->location(), deed)};
}

bool AccumulationWatch::excuses_storage_access(AliasId alias) {
  return suspicion_ && suspicion_->alias == alias && !std::exchange(suspicion_->has_asked_for_storage, true);
}

void AccumulationWatch::on_operand(AliasId alias) {
  if (!suspicion_) return;
  const std::string& op = Hook::enclosing_operator();
  if (!suspicion_->has_asked_for_storage || (op != "aten::add_" && op != "aten::add")) return refuse();
  // The other gradient may be made dense, or taken apart, before this one is reached.
  if (suspicion_->alias == alias) suspicion_.reset();
}

void AccumulationWatch::refuse() {
  if (suspicion_) verdict_->refuse(std::move(suspicion_->reason));
  suspicion_.reset();
}

}  // namespace fusee::tracing
