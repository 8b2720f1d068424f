// Setting a generator to the state that it has already, as `manual_seed(0)` does right after the caller's own, would
// pass unseen. So the state is marked: the low 31 bits of the Mersenne Twister's first word, which no later output
// depends on, are set to a pattern for as long as any trace watches it.
#include "trace/generator_watch.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace fusee::tracing {
namespace {

using EngineState = at::mt19937_data_pod;

constexpr uint32_t kMark = 0x2f05ee5d;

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

EngineState state_of(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->engine().data();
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

}  // namespace

GeneratorWatch::GeneratorWatch(const std::vector<at::Generator>& others) {
  start(at::detail::getDefaultCPUGenerator());
  for (const at::Generator& generator : others) start(generator);
}

void GeneratorWatch::before_draw(const at::Generator& generator) {
  Entry& entry = entry_of(generator);
  entry.handles += generator.defined() ? 1 : 0;
  entry.compare();
}

void GeneratorWatch::after_draw(const at::Generator& generator) {
  Entry& entry = entry_of(generator);
  const EngineState before = std::exchange(entry.expected, state_of(entry.generator));
  entry.drew = entry.drew || has_changed(before, entry.expected);
}

void GeneratorWatch::stop() {
  if (std::exchange(stopped_, true)) return;
  for (Entry& entry : entries_) {
    entry.compare();
    unmark(entry.generator);
  }
}

bool GeneratorWatch::saw_jump() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) { return entry.seeded || (entry.drew && entry.moved); });
}

bool GeneratorWatch::saw_private_generator() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.is_late && entry.generator.getIntrusivePtr().use_count() <= entry.handles;
  });
}

std::vector<at::Generator> GeneratorWatch::latecomers() const {
  std::vector<at::Generator> late;
  for (const Entry& entry : entries_) {
    if (entry.is_late) late.push_back(entry.generator);
  }
  return late;
}

void GeneratorWatch::Entry::compare() {
  const EngineState before = std::exchange(expected, state_of(generator));
  if (!has_changed(before, expected)) return;
  moved = true;
  // A draw never leaves the position at zero.
  seeded = seeded || expected.next_ == 0 || expected.seed_ != before.seed_;
}

GeneratorWatch::Entry& GeneratorWatch::start(const at::Generator& generator) {
  mark(generator);
  return entries_.emplace_back(Entry{.generator = generator, .expected = state_of(generator)});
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
