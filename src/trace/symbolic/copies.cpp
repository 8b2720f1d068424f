#include "trace/symbolic/copies.h"

#include <ATen/TensorUtils.h>

#include <numeric>
#include <set>

#include "trace/hook.h"
#include "trace/symbolic/symbolic_geometry.h"

namespace fusee::tracing {
namespace {

/// Buffers that would be one if every copy were a view.
struct Family {
  size_t last_write = 0;
  /// Those that the caller has afterwards.
  std::set<BufferId> shown;
};

SymbolicGeometry geometry_of(const Ledger& ledger, AliasId alias) { return {*ledger.symbols, ledger.placed(alias)}; }

}  // namespace

bool Copies::is_contiguous(AliasId alias, c10::MemoryFormat format, bool really) {
  // Python's binding asks once itself, and then calls `Tensor::contiguous`.
  const int asked_by_contiguous = ledger_->symbols->language ? 2 : 1;
  if (question_ && question_->alias == alias && question_->format == format &&
      ++question_->count <= asked_by_contiguous) {
    return false;
  }
  close_question();
  if (!ledger_->varies(alias)) return really;
  SymbolicGeometry geometry = geometry_of(*ledger_, alias);
  if (geometry.is_always_contiguous(format)) return true;
  if (ledger_->symbols->stance == Symbols::Stance::General) return false;
  if (really || !Hook::enclosing_operator().empty()) return geometry.is_contiguous(format);
  question_ = {alias, format, 1};
  return false;
}

void Copies::close_question(AliasId copied) {
  const std::optional<Question> question = std::exchange(question_, std::nullopt);
  if (question && question->alias != copied) geometry_of(*ledger_, question->alias).is_contiguous(question->format);
}

void Copies::add(AliasId source, AliasId copy, std::optional<c10::MemoryFormat> format) {
  copies_.push_back({source, copy, format, ledger_->recording.steps.size()});
}

void Copies::guard_those_that_show(const Declarations& declared) {
  close_question();
  if (copies_.empty()) return;
  std::vector<BufferId> roots(ledger_->usages.size());
  std::iota(roots.begin(), roots.end(), 0);
  for (const Copy& copy : copies_) roots[ledger_->buffer_of(copy.copy)] = roots[ledger_->buffer_of(copy.source)];

  std::vector<Family> families(roots.size());
  for (BufferId buffer = 0; buffer < std::ssize(roots); ++buffer) {
    Family& family = families[roots[buffer]];
    family.last_write = std::max(family.last_write, ledger_->usages[buffer].last_write);
    if (ledger_->usages[buffer].is_outsider) family.shown.insert(buffer);
  }
  for (const Declarations::Result& result : declared.results) {
    if (result.alias == kNoAlias) continue;
    families[roots[ledger_->buffer_of(result.alias)]].shown.insert(ledger_->buffer_of(result.alias));
  }
  for (const Copy& copy : copies_) {
    const Family& family = families[roots[ledger_->buffer_of(copy.source)]];
    if (family.last_write > copy.time || family.shown.size() > 1) guard(copy);
  }
}

/// Asks again what the operator asked, this time for an exact answer.
void Copies::guard(const Copy& copy) const {
  SymbolicGeometry source = geometry_of(*ledger_, copy.source);
  if (copy.format) {
    source.is_contiguous(*copy.format);
  } else {
    at::detail::computeStride(source.sizes(), source.strides(), geometry_of(*ledger_, copy.copy).sizes());
  }
}

}  // namespace fusee::tracing
