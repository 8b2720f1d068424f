#include "schedule/build_nest.h"
#include "sym/scope.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <ranges>

namespace fusee::schedule {
namespace {

using graph::ValueId;
using loops::Ref;
using scalar::DType;

constexpr int64_t kMaxStackBytes = 512 << 10;
constexpr int64_t kMinVariableRow = 32 << 10;
/// A float32 sum of more terms than this, one after the other, is kept in float64: it would drift further than eager's.
constexpr int64_t kMaxSingleChain = 32;

class NestBuilder {
 public:
  NestBuilder(const LoopPlan& plan, const Storage& storage, c10::function_ref<bool(ValueId)> is_private)
      : plan_(plan),
        storage_(storage),
        inliner_(storage, builder_, [this](ValueId value, DType dtype, const sym::Expr& address, Ref mask) {
          return load(value, dtype, address, mask);
        }) {
    for (const Stage& stage : plan.group.stages) {
      symbols_.resize(std::max(symbols_.size(), stage.axes.size()));
      if (stage.target != graph::kNone) declare_written(stage.accesses.back(), is_private);
    }
  }

  loops::Nest build() && {
    nest(plan_.outer, plan_.group.stages.front(), [&] {
      for (const Phase& phase : plan_.phases) run(phase);
    });
    return std::move(builder_).finish();
  }

 private:
  struct Memory {
    int buffer;
    /// Over the shared loops: the element that a local buffer holds first.
    sym::Expr origin;
    /// Of a local buffer: how many bytes a row needs, and how many there are.
    sym::Expr needed;
    int64_t room = 0;
  };
  using Element = std::tuple<ValueId, DType, sym::Expr>;
  using Body = c10::function_ref<void()>;

  /// A row that varies gets room to grow. The odd line keeps rows out of each other's sets in the cache.
  int64_t room_for(const sym::Expr& bytes) const {
    if (bytes.is_constant()) return bytes.value();
    return std::max(kMinVariableRow,
                    4 * storage_.graph().scope->example(bytes) / loops::kCacheLine * loops::kCacheLine) +
           loops::kCacheLine;
  }

  void declare_written(const Access& write, c10::function_ref<bool(ValueId)> is_private) {
    using Space = loops::Buffer::Space;
    if (memory_.contains(write.buffer)) return;
    const bool is_ours = is_private(write.buffer);
    const std::optional<RowFootprint> row =
        is_ours && !plan_.rows_in_lanes ? row_footprint(plan_.group, write.buffer) : std::nullopt;
    const sym::Expr needed = row ? row->range.size() * size_of(write.dtype) : 0;
    const int64_t bytes = room_for(needed);
    if (row && stack_bytes_ + bytes <= kMaxStackBytes) {
      stack_bytes_ += bytes;
      const int local = builder_.add_buffer({.space = Space::Local, .written = true, .local_bytes = bytes});
      memory_[write.buffer] = {local, row->start + row->range.lo, needed, bytes};
    } else {
      const Space space = is_ours ? Space::Temporary : Space::Argument;
      memory_[write.buffer] = {builder_.add_buffer({.space = space, .written = true, .tag = write.buffer}), 0};
    }
  }

  const Memory& memory_of(ValueId value) {
    const auto [entry, is_new] = memory_.try_emplace(storage_.buffer(value));
    if (is_new) entry->second.buffer = builder_.add_buffer({.tag = entry->first});
    return entry->second;
  }

  Ref load(ValueId value, DType dtype, const sym::Expr& address, Ref mask) {
    const auto found = just_stored_.find({value, dtype, address});
    if (found != just_stored_.end() && builder_.is_visible(found->second)) return found->second;
    const Memory& memory = memory_of(value);
    // A buffer that nothing loads from vanishes, so only now does the program come to rely on its size.
    if (!memory.needed.is_constant()) storage_.graph().scope->at_most(memory.needed, memory.room);
    return builder_.load(memory.buffer, dtype, address - memory.origin.substitute(symbols_), mask);
  }

  void store(const Stage& stage, const sym::Expr& address, Ref element) {
    const bool scatters = stage.action == Stage::Action::Scatter;
    const Memory& memory = memory_of(stage.target);
    builder_.store(memory.buffer, address - memory.origin.substitute(symbols_), element,
                   scatters ? stage.node->op : scalar::Op::Cast);
    if (!scatters) just_stored_[{stage.target, builder_.dtype(element), address}] = element;
  }

  /// Runs `body` within the loops, with `symbols_` set. `stage` gives the extents of their axes.
  void nest(std::span<const PlannedLoop> loops, const Stage& stage, Body body) {
    if (loops.empty()) return body();
    const PlannedLoop& planned = loops.front();
    const auto iteration = [&](sym::Expr step) {
      for (const int axis : planned.axes | std::views::drop(1) | std::views::reverse) {
        symbols_[axis] = sym::mod(step, stage.axes[axis].extent);
        step = sym::floor_div(step, stage.axes[axis].extent);
      }
      symbols_[planned.axes.front()] = step;
      nest(loops.subspan(1), stage, body);
    };
    if (planned.unrolled) {
      for (int64_t step = 0; step < planned.loop.extent.value(); ++step) iteration(step);
      return;
    }
    const auto run_from = [&](int64_t start, const loops::Loop& loop) {
      iteration(start + builder_.open(loop));
      builder_.close();
    };
    if (planned.pieces.empty()) run_from(0, planned.loop);
    for (const auto& [start, loop] : planned.pieces) run_from(start, loop);
  }

  Ref accumulator_for(const Stage& stage, std::span<const PlannedLoop> serial) {
    sym::Expr chain = 1;
    for (const PlannedLoop& planned : serial) chain = chain * sym::ceil_div(planned.loop.extent, planned.loop.lanes);
    const DType dtype = inliner_.dtype(stage.target);
    const bool drifts = dtype == DType::F32 && stage.node->op == scalar::Op::Add && chain.bounds().hi > kMaxSingleChain;
    return builder_.accumulator(stage.node->op, drifts ? DType::F64 : dtype);
  }

  void run(const Phase& phase) {
    const std::vector<Stage>& stages = plan_.group.stages;
    const Stage& first = stages[phase.stages.front()];
    const auto serial_begin = std::ranges::find_if(phase.loops, &PlannedLoop::serial);
    const std::span<const PlannedLoop> serial(serial_begin, phase.loops.end());
    nest({phase.loops.begin(), serial_begin}, first, [&] {
      std::vector<Ref> accumulators(stages.size(), loops::kNoRef);
      for (const int index : phase.stages) {
        if (stages[index].action == Stage::Action::Reduce) accumulators[index] = accumulator_for(stages[index], serial);
      }
      nest(serial, first, [&] {
        for (const int index : phase.stages) iterate(stages[index], accumulators[index]);
      });
      for (const int index : phase.stages) {
        if (accumulators[index] == loops::kNoRef) continue;
        const Stage& stage = stages[index];
        store(stage, stage.address.substitute(symbols_),
              builder_.cast(builder_.total(accumulators[index]), inliner_.dtype(stage.target)));
      }
    });
  }

  void iterate(const Stage& stage, Ref accumulator) {
    const auto [value, address] = stage.evaluate(inliner_, storage_.graph(), symbols_);
    switch (stage.action) {
      case Stage::Action::Store:
      case Stage::Action::Scatter: return store(stage, address, value);
      case Stage::Action::Reduce:
        return builder_.accumulate(accumulator, {builder_.cast(value, builder_.dtype(accumulator))});
      case Stage::Action::Check:
        return builder_.require(value,
                                stage.node->kind == graph::Kind::Guard ? loops::Flag::Missed : loops::Flag::Failed);
    }
  }

  const LoopPlan& plan_;
  const Storage& storage_;
  loops::Builder builder_;
  Inliner inliner_;
  sym::Exprs symbols_;
  std::unordered_map<ValueId, Memory> memory_;
  /// Keyed by value and not by buffer, so that a write in place makes no entry stale.
  std::unordered_map<Element, Ref, c10::hash<Element>> just_stored_;
  int64_t stack_bytes_ = 0;
};

}  // namespace

loops::Nest build_nest(const LoopPlan& plan, const Storage& storage, c10::function_ref<bool(ValueId)> is_private) {
  return NestBuilder(plan, storage, is_private).build();
}

}  // namespace fusee::schedule
