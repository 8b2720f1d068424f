#include "trace/boundary/separate.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "trace/placement.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

using runtime::ByteRange;
using runtime::Geometry;

class Separator {
 public:
  Separator(Ledger& ledger, runtime::Boundary& boundary)
      : ledger_(&ledger), boundary_(&boundary), roots_(ledger.usages.size()) {
    std::iota(roots_.begin(), roots_.end(), 0);
  }

  void separate() {
    const std::vector<const Outsider*> inputs = used_inputs();
    for (std::span<const Outsider* const> rest = inputs; !rest.empty();) {
      const size_t count = leading_overlap(rest);
      place(rest.first(count));
      rest = rest.subspan(count);
    }
    std::vector<runtime::Guards::Region>& regions = boundary_->guards.regions;
    if (regions.size() < 2 || std::ranges::none_of(regions, &runtime::Guards::Region::written)) regions.clear();
    // They were found in the order of their addresses, which should not decide whom a miss names.
    std::ranges::sort(regions, {}, &runtime::Guards::Region::input);

    for (Alias& alias : ledger_->recording.aliases) alias.buffer = roots_[roots_[alias.buffer]];
    for (size_t i = 0; i < roots_.size(); ++i) {
      if (ledger_->recording.buffers[i].input < 0) widen(ledger_->recording.buffers[i], ledger_->usages[i]);
    }
    for (AliasId alias = 0; alias < std::ssize(ledger_->recording.aliases); ++alias) {
      if (ledger_->usage_of(alias).strays) ledger_->pin(alias);
    }
  }

 private:
  Buffer& buffer_of(const Outsider& outsider) const { return ledger_->recording.buffers[outsider.buffer]; }
  Usage& usage_of(const Outsider& outsider) const { return ledger_->usages[outsider.buffer]; }

  void merge(const Outsider& into, const Outsider& from) {
    usage_of(into).absorb(usage_of(from));
    roots_[from.buffer] = into.buffer;
  }

  /// In the process's memory. A meta tensor has none.
  ByteRange addresses(const Outsider& outsider) const {
    const auto start = reinterpret_cast<int64_t>(outsider.storage.data());
    const ByteRange reach = usage_of(outsider).reach;
    return start == 0 || reach.empty() ? ByteRange() : ByteRange{start + reach.begin, start + reach.end};
  }

  /// One outsider for each input that was used, by rising address.
  std::vector<const Outsider*> used_inputs() {
    std::map<int, const Outsider*> by_input;
    for (const Outsider& outsider : ledger_->outsiders) {
      if (buffer_of(outsider).input < 0 || !usage_of(outsider).used) continue;
      const auto [entry, is_first] = by_input.emplace(buffer_of(outsider).input, &outsider);
      if (!is_first) merge(*entry->second, outsider);
    }
    std::vector<const Outsider*> inputs;
    for (const auto& [input, outsider] : by_input) {
      inputs.push_back(outsider);
      if (usage_of(*outsider).pinned) {
        runtime::TensorGuard& guard = boundary_->guards.tensors[input];
        guard.offset = buffer_of(*outsider).first.offset;
      }
    }
    std::ranges::stable_sort(inputs, {}, [&](const Outsider* outsider) { return addresses(*outsider).begin; });
    return inputs;
  }

  /// How many of the first inputs are chained by overlaps.
  size_t leading_overlap(std::span<const Outsider* const> inputs) const {
    ByteRange range = addresses(*inputs.front());
    size_t count = 1;
    while (count < inputs.size() && range.meets(addresses(*inputs[count])))
      range = range.hull(addresses(*inputs[count++]));
    return count;
  }

  void place(std::span<const Outsider* const> chain) {
    if (std::ranges::none_of(chain, [&](const Outsider* outsider) { return usage_of(*outsider).written; })) {
      for (const Outsider* outsider : chain) place(*outsider, /*is_shared=*/false);
      return;
    }
    for (const Outsider* other : chain.subspan(1)) join(*chain.front(), *other);
    place(*chain.front(), /*is_shared=*/chain.size() > 1);
  }

  void join(const Outsider& anchor, const Outsider& other) {
    const Buffer& a = buffer_of(anchor);
    const Buffer& b = buffer_of(other);
    if (!anchor.storage.is_alias_of(other.storage) || a.first.dtype != b.first.dtype) {
      throw Untraceable(
          "writes to a tensor that overlaps another of a different dtype or storage. Pass one of them, and make the "
          "other inside the function.");
    }
    boundary_->guards.neighbours.push_back({{a.input, b.input}, b.first.offset - a.first.offset});
    merge(anchor, other);
  }

  /// Lets the graph see the input as it is if that shows every element once, and through a window otherwise.
  void place(const Outsider& outsider, bool is_shared) {
    Buffer& buffer = buffer_of(outsider);
    Usage& usage = usage_of(outsider);
    usage.strays = usage.strays || is_shared || (usage.written && buffer.first.may_repeat());
    const bool varies = !usage.strays && ledger_->varies(buffer.origin);
    if (usage.reach.empty() && !varies) return;
    if (usage.strays) {
      buffer.whole = Geometry::flat(buffer.first, usage.reach);
      runtime::Boundary::Window window{buffer.input, buffer.whole,
                                       std::cmp_greater(usage.reach.end, outsider.storage_bytes)};
      window.geometry.offset -= buffer.first.offset;
      boundary_->windows.push_back(std::move(window));
      buffer.input = static_cast<int>(ledger_->recording.inputs.size());
      ledger_->recording.inputs.push_back(placed_of(buffer.whole));
    }
    const ByteRange bytes = buffer.whole.bytes();
    boundary_->guards.regions.push_back(
        {buffer.input, varies ? std::nullopt : std::optional(bytes.end - bytes.begin), usage.written});
  }

  static void widen(Buffer& buffer, const Usage& usage) {
    if (usage.written && buffer.first.may_repeat()) {
      throw Untraceable("writes to a tensor whose elements share memory. Clone that tensor first.");
    }
    if (usage.strays) buffer.whole = Geometry::flat(buffer.first, usage.reach);
  }

  Ledger* ledger_;
  runtime::Boundary* boundary_;
  /// The buffer that each was merged into: a temporary into its origin, and that into the anchor of its window.
  std::vector<BufferId> roots_;
};

}  // namespace

void separate_buffers(Ledger& ledger, runtime::Boundary& boundary) { Separator(ledger, boundary).separate(); }

}  // namespace fusee::tracing
