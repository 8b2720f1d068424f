#include "schedule/lower_peak.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "graph/lifetimes.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Entry = Timeline::Entry;
/// The entries, by their places as they came.
using Order = std::vector<int>;

/// These keep the search linear in the schedule.
constexpr int kMaxMoves = 12;
constexpr size_t kMaxIdle = 8;
/// The least gain that counts is the peak divided by this.
constexpr int64_t kLeastGain = 32;

bool is_kernel(const Entry& entry) {
  const auto* step = std::get_if<Step>(&entry.work);
  return step == nullptr || std::holds_alternative<KernelStep>(*step);
}

struct Profile {
  /// For each buffer: the first and the last place that touch it.
  std::vector<int> born;
  std::vector<int> dies;
  /// The bytes that are alive at each place.
  std::vector<int64_t> alive;

  /// The peak, and at how many places it is reached.
  std::pair<int64_t, std::ptrdiff_t> score() const {
    const int64_t peak = std::ranges::max(alive);
    return {peak, std::ranges::count(alive, peak)};
  }
};

/// Entries that move as one.
class Convoy {
 public:
  explicit Convoy(bool moves_later) : can_pass_stops_(moves_later) {}

  /// A check stays ahead of what a failure could not undo. Only a Require may come after a stop that it preceded: the
  /// call still ends, and eager's error is still the first.
  bool is_tied_to(const Entry& entry) const {
    const auto* step = std::get_if<Step>(&entry.work);
    if (stops_ && (!entry.overwritten.empty() || (step != nullptr && is_foreign(*step)))) return true;
    return (entry.stops && (overwrites_ || (stops_ && !can_pass_stops_))) || touches_.conflict(entry.touches);
  }

  void add(const Entry& entry) {
    const auto is_guard = [](const Stage& stage) { return stage.node->kind == graph::Kind::Guard; };
    touches_.add(entry.touches);
    stops_ = stops_ || entry.stops;
    overwrites_ = overwrites_ || !entry.overwritten.empty();
    can_pass_stops_ = can_pass_stops_ && std::ranges::none_of(entry.stages(), is_guard);
  }

 private:
  Touches touches_;
  bool stops_ = false;
  bool overwrites_ = false;
  bool can_pass_stops_;
};

class PeakSearch {
 public:
  PeakSearch(const std::vector<Entry>& entries, std::vector<int64_t> bytes, std::span<const ValueId> outputs)
      : entries_(entries), bytes_(std::move(bytes)), outputs_(outputs) {}

  Order run() const {
    Order order(entries_.size());
    std::iota(order.begin(), order.end(), 0);
    finish_first_calls(order);
    Order kept = order;
    int64_t peak = profile_of(order).score().first;
    for (int move = 0; move < kMaxMoves && peak >= 2 * graph::kLargeBytes && improve(order); ++move) {
      const int64_t lower = profile_of(order).score().first;
      if (lower < peak - (peak / kLeastGain)) std::tie(kept, peak) = std::pair(order, lower);
    }
    return kept;
  }

 private:
  Profile profile_of(const Order& order) const {
    const auto count = static_cast<int>(order.size());
    Profile profile{std::vector(bytes_.size(), count), std::vector(bytes_.size(), -1), std::vector<int64_t>(count + 2)};
    for (int place = 0; place < count; ++place) {
      for (const ValueId buffer : std::views::keys(entries_[order[place]].touches.buffers)) {
        profile.born[buffer] = std::min(profile.born[buffer], place);
        profile.dies[buffer] = place;
      }
    }
    for (const ValueId output : outputs_) profile.dies[output] = count;
    for (size_t buffer = 0; buffer < bytes_.size(); ++buffer) {
      if (profile.dies[buffer] < 0) continue;
      profile.alive[profile.born[buffer]] += bytes_[buffer];
      profile.alive[profile.dies[buffer] + 1] -= bytes_[buffer];
    }
    std::partial_sum(profile.alive.begin(), profile.alive.end(), profile.alive.begin());
    profile.alive.resize(count);
    for (int place = 0; place < count; ++place)
      profile.alive[place] -= taken_over(entries_[order[place]], place, profile);
    return profile;
  }

  /// A guess at the bytes that a result of the entry will share with an operand: see takeovers.h.
  int64_t taken_over(const Entry& entry, int place, const Profile& profile) const {
    int64_t most = 0;
    for (const Stage& stage : entry.stages()) {
      if (stage.action != Stage::Action::Store) continue;
      const ValueId result = stage.accesses.back().buffer;
      for (const Access& access : stage.accesses) {
        const bool is_free = profile.born[access.buffer] < place && profile.dies[access.buffer] == place;
        if (is_free && profile.born[result] == place && bytes_[result] == bytes_[access.buffer])
          most = std::max(most, bytes_[result]);
      }
    }
    return most;
  }

  /// The largest, and of equal ones those that live for the shortest time.
  std::vector<ValueId> idle_at(int peak, const Entry& entry, const Profile& profile) const {
    std::vector<ValueId> idle;
    for (ValueId buffer = 0; buffer < std::ssize(bytes_); ++buffer) {
      if (bytes_[buffer] > 0 && profile.born[buffer] < peak && profile.dies[buffer] > peak &&
          !entry.touches.buffers.contains(buffer))
        idle.push_back(buffer);
    }
    std::ranges::stable_sort(idle, {}, [&](ValueId buffer) {
      return std::pair(-bytes_[buffer], profile.dies[buffer] - profile.born[buffer]);
    });
    idle.resize(std::min(idle.size(), kMaxIdle));
    return idle;
  }

  /// Moves the entry at `from` just past that at `to`, in either direction. Nothing if the two are tied.
  std::optional<Order> moved(Order order, int from, int to) const {
    if (from == std::ssize(order)) return std::nullopt;
    const std::span<int> range(order.begin() + std::min(from, to), order.begin() + std::max(from, to) + 1);
    if (from > to) std::ranges::reverse(range);
    Convoy convoy(/*moves_later=*/from < to);
    std::vector<bool> moves(order.size());
    for (const int index : range) {
      const Entry& entry = entries_[index];
      moves[index] = index == range.front() || convoy.is_tied_to(entry);
      // Only kernels move, and not ahead of another step, which may read a datum that they need.
      if (!is_kernel(entry) && (moves[index] || from > to)) return std::nullopt;
      if (moves[index]) convoy.add(entry);
    }
    if (moves[range.back()]) return std::nullopt;
    std::ranges::stable_partition(range, [&](int index) { return !moves[index]; });
    if (from > to) std::ranges::reverse(range);
    return order;
  }

  /// Before the first product, as on a model's positions and masks. No output can lend its memory while their results
  /// are alive, so large buffers are best made afterwards.
  void finish_first_calls(Order& order) const {
    const Profile profile = profile_of(order);
    const auto is_product = [](const Entry& entry) { return std::holds_alternative<FusedProduct>(entry.work); };
    const auto end = static_cast<int>(
        std::min<std::ptrdiff_t>(std::ranges::find_if(entries_, is_product) - entries_.begin(), kMaxMoves));
    int finished = 0;
    for (int place = 0; place < end; ++place) {
      for (const auto& [buffer, writes] : entries_[place].touches.buffers) {
        if (writes && !is_kernel(entries_[place]) && profile.dies[buffer] < end)
          finished = std::max(finished, profile.dies[buffer]);
      }
    }
    const auto is_large = [&](const auto& touch) { return touch.second && bytes_[touch.first] >= graph::kLargeBytes; };
    for (int place = finished - 1; place >= 0; --place) {
      if (std::ranges::none_of(entries_[place].touches.buffers, is_large)) continue;
      const auto to = static_cast<int>(std::ranges::find(order, finished) - order.begin());
      if (std::optional<Order> other = moved(order, place, to)) order = std::move(*other);
    }
  }

  /// Makes the best move, if any is a gain.
  bool improve(Order& order) const {
    const Profile profile = profile_of(order);
    const auto peak = static_cast<int>(std::ranges::max_element(profile.alive) - profile.alive.begin());
    std::optional<Order> best;
    auto best_score = profile.score();
    for (const ValueId buffer : idle_at(peak, entries_[order[peak]], profile)) {
      for (const int from : {profile.born[buffer], profile.dies[buffer]}) {
        const std::optional<Order> other = moved(order, from, peak);
        const auto score = other ? profile_of(*other).score() : best_score;
        if (score < best_score) std::tie(best, best_score) = std::pair(other, score);
      }
    }
    if (best) order = std::move(*best);
    return best.has_value();
  }

  const std::vector<Entry>& entries_;
  /// Of each buffer, if a run has to find memory for it.
  std::vector<int64_t> bytes_;
  std::span<const ValueId> outputs_;
};

}  // namespace

void lower_peak(std::vector<Entry>& entries, const graph::Graph& graph, std::span<const ValueId> outputs,
                c10::function_ref<bool(ValueId)> is_private) {
  if (entries.empty()) return;
  std::vector<int64_t> bytes(graph.value_count());
  for (const Entry& entry : entries) {
    for (const auto& [buffer, writes] : entry.touches.buffers) {
      if (writes && graph.definition(buffer) != nullptr && !is_private(buffer))
        bytes[buffer] = graph::bytes_of(graph.type(buffer)).estimate();
    }
  }
  const Order order = PeakSearch(entries, std::move(bytes), outputs).run();
  std::vector<Entry> ordered;
  ordered.reserve(order.size());
  for (const int index : order) ordered.push_back(std::move(entries[index]));
  entries = std::move(ordered);
}

}  // namespace fusee::schedule
