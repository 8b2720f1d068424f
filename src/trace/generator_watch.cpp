// Setting a generator to the state that it has already, as `manual_seed(0)` does right after the caller's own, would
// pass unseen. So the state is marked: the low 31 bits of the Mersenne Twister's first word, which no later output
// depends on, are set to a pattern for as long as any trace watches it.
#include "trace/generator_watch.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "support/torch_version.h"

namespace fusee::tracing {
namespace {

using EngineState = at::mt19937_data_pod;

constexpr uint32_t kMark = 0x2f05ee5d;
/// How many numbers other threads are believed to draw between two steps of a trace.
constexpr int kMaxForeignDraws = 1 << 26;

struct Marking {
  int watchers = 0;
  uint32_t covered_bits = 0;
};

/// Shared by the traces of all threads. `mutex` guards it.
struct Markings {
  std::mutex mutex;
  std::map<const c10::GeneratorImpl*, Marking> of;
};

Markings& markings() {
  static Markings instance;
  return instance;
}

GeneratorState state_of(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  auto& impl = *generator.get<at::CPUGeneratorImpl>();
  return {impl.engine().data(), impl.next_float_normal_sample(), impl.next_double_normal_sample()};
}

void set_state(at::Generator generator, const GeneratorState& state) {
  const std::scoped_lock lock(generator.mutex());
  auto& impl = *generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine;
  engine.set_data(state.engine);
  impl.set_engine(engine);
  impl.set_next_float_normal_sample(state.spare_float);
  impl.set_next_double_normal_sample(state.spare_double);
}

void advance(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  generator.get<at::CPUGeneratorImpl>()->random();
}

bool is_marked(const EngineState& state) { return (state.state_[0] & at::LMASK) == kMark; }

/// Gives the bits that it replaced. The generator must be locked.
uint32_t replace_unused_bits(at::CPUGeneratorImpl& generator, uint32_t bits) {
  at::mt19937 engine = generator.engine();
  EngineState state = engine.data();
  const uint32_t word = std::exchange(state.state_[0], (state.state_[0] & at::UMASK) | bits);
  engine.set_data(state);
  generator.set_engine(engine);
  return word & at::LMASK;
}

void mark(at::Generator generator) {
  const std::scoped_lock lock(markings().mutex, generator.mutex());
  auto& impl = *generator.get<at::CPUGeneratorImpl>();
  Marking& marking = markings().of[&impl];
  ++marking.watchers;
  if (!is_marked(impl.engine().data())) marking.covered_bits = replace_unused_bits(impl, kMark);
}

void unmark(at::Generator generator) {
  const std::scoped_lock lock(markings().mutex, generator.mutex());
  auto& impl = *generator.get<at::CPUGeneratorImpl>();
  Marking& marking = markings().of[&impl];
  if (--marking.watchers > 0) return;
  if (is_marked(impl.engine().data())) replace_unused_bits(impl, marking.covered_bits);
  markings().of.erase(&impl);
}

/// Gaining the mark is no change: another thread's trace has begun.
bool has_changed(const EngineState& before, const EngineState& now) {
  return before.left_ != now.left_ || before.next_ != now.next_ || (is_marked(before) && !is_marked(now)) ||
         !std::equal(before.state_.begin() + 1, before.state_.end(), now.state_.begin() + 1);
}

bool has_changed(const GeneratorState& before, const GeneratorState& now) {
  return has_changed(before.engine, now.engine) || before.spare_float != now.spare_float ||
         before.spare_double != now.spare_double;
}

/// Whether draws alone lead from the one to the other.
bool leads_to(const EngineState& from, const EngineState& to) {
  at::mt19937 engine;
  engine.set_data(from);
  // A block of numbers at a time, each time to the position that `to` has in its own.
  int step = (from.left_ - to.left_ + at::MERSENNE_STATE_N) % at::MERSENNE_STATE_N;
  for (int drawn = 0; drawn < kMaxForeignDraws; drawn += std::exchange(step, at::MERSENNE_STATE_N)) {
    for (int i = 0; i < step; ++i) engine();
    if (!has_changed(engine.data(), to)) return true;
  }
  return false;
}

size_t count_owners(const at::Generator& generator) {
  size_t owners = generator.getIntrusivePtr().use_count();
#if FUSEE_TORCH_IS_AT_LEAST(2, 16)
  // Its Python object is kept for as long as C++ has it, though Python has dropped that.
  if (generator.getIntrusivePtr()->pyobj_slot()->has_unique_reference()) --owners;
#endif
  return owners;
}

}  // namespace

GeneratorWatch::Rehearsal::Rehearsal(GeneratorWatch& watch) : watch_(&watch) {
  watch.is_rehearsing_ = true;
  for (Entry& entry : watch.entries_) entry.begin_rehearsal();
}

GeneratorWatch::Rehearsal::~Rehearsal() {
  watch_->is_rehearsing_ = false;
  for (Entry& entry : watch_->entries_) {
    entry.compare(state_of(entry.generator));
    entry.expected = *std::exchange(entry.before_rehearsal, std::nullopt);
    set_state(entry.generator, entry.expected);
  }
}

GeneratorWatch::GeneratorWatch(const std::vector<at::Generator>& others, std::function<bool()> has_company)
    : has_company_(std::move(has_company)) {
  start(at::detail::getDefaultCPUGenerator());
  for (const at::Generator& generator : others) start(generator);
}

void GeneratorWatch::before_draw(const at::Generator& generator) {
  Entry& entry = entry_of(generator);
  entry.handles += generator.defined() ? 1 : 0;
  entry.before_draw = state_of(entry.generator);
}

GeneratorWatch::Draw GeneratorWatch::after_draw(const at::Generator& generator, size_t step,
                                                c10::function_ref<bool(size_t)> is_like) {
  Entry& entry = entry_of(generator);
  const GeneratorState now = state_of(entry.generator);
  const bool is_empty = !has_changed(entry.before_draw, now);
  if (has_changed(entry.expected, entry.before_draw)) {
    const auto earlier = std::ranges::find_if(
        entry.starts, [&](const Start& start) { return !has_changed(start.state, entry.before_draw); });
    if (earlier != entry.starts.end() && is_empty) return {.is_empty = true, .repeats = std::nullopt};
    if (earlier != entry.starts.end() && is_like(earlier->step)) return {.repeats = earlier->step};
  }
  entry.compare(entry.before_draw);
  entry.expected = now;
  if (!is_empty) entry.starts.push_back({entry.before_draw, step});
  return {.is_empty = is_empty, .repeats = std::nullopt};
}

void GeneratorWatch::stop() {
  if (std::exchange(stopped_, true)) return;
  for (Entry& entry : entries_) {
    entry.compare(state_of(entry.generator));
    unmark(entry.generator);
  }
}

bool GeneratorWatch::saw_jump() const {
  const auto is_jump = [&](const auto& move) { return !has_company_() || !leads_to(move.first, move.second); };
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.seeded || (!entry.starts.empty() && std::ranges::any_of(entry.moves, is_jump));
  });
}

bool GeneratorWatch::saw_private_generator() const {
  return std::ranges::any_of(
      entries_, [](const Entry& entry) { return entry.is_late && count_owners(entry.generator) <= entry.handles; });
}

std::vector<at::Generator> GeneratorWatch::latecomers() const {
  std::vector<at::Generator> late;
  for (const Entry& entry : entries_) {
    if (entry.is_late) late.push_back(entry.generator);
  }
  return late;
}

void GeneratorWatch::Entry::compare(const GeneratorState& now) {
  if (!has_changed(expected, now)) return;
  moves.emplace_back(expected.engine, now.engine);
  // A draw never leaves the position at zero.
  seeded = seeded || now.engine.next_ == 0 || now.engine.seed_ != expected.engine.seed_;
}

/// The real pass will find the generator anywhere. Moving it on shows a return to where the function left it.
void GeneratorWatch::Entry::begin_rehearsal() {
  before_rehearsal = state_of(generator);
  compare(*before_rehearsal);
  advance(generator);
  expected = state_of(generator);
}

GeneratorWatch::Entry& GeneratorWatch::start(const at::Generator& generator) {
  Entry& entry = entries_.emplace_back();
  entry.generator = generator;
  mark(generator);
  entry.expected = state_of(generator);
  if (is_rehearsing_) entry.begin_rehearsal();
  return entry;
}

GeneratorWatch::Entry& GeneratorWatch::entry_of(const at::Generator& generator) {
  if (!generator.defined()) return entries_.front();
  const auto found = std::ranges::find(entries_, generator, &Entry::generator);
  if (found != entries_.end()) return *found;
  Entry& entry = start(generator);
  entry.is_late = true;
  return entry;
}

}  // namespace fusee::tracing
