#include "schedule/timeline.h"

#include <algorithm>
#include <ranges>

#include "graph/lifetimes.h"
#include "schedule/in_place.h"

namespace fusee::schedule {
namespace {

/// How many kernels a stage tries to join, of those that it needs and of those that were made last.
constexpr int kMaxCandidates = 4;
/// How many products and calls a stage may overtake with a large result: the queries' rotation passes keys and values.
constexpr int kMaxOvertaken = 3;

int64_t size_of(const Group& group) {
  int64_t size = 0;
  for (const Stage& stage : group.stages) size = std::max(size, stage.iterations(0, stage.rank()));
  return size;
}

}  // namespace

std::set<int> Timeline::needs_of(graph::ValueId buffer, bool writes) {
  const History& history = history_[buffer];
  std::set<int> needs = writes ? history.readers : std::set<int>();
  if (history.writer >= 0) needs.insert(history.writer);
  return needs;
}

void Timeline::record(int entry, graph::ValueId buffer, bool writes) {
  entries_[entry].touches.buffers[buffer] |= writes;
  History& history = history_[buffer];
  if (std::exchange(history.last_user, entry) != entry) ++history.users;
  if (writes) {
    history.writer = entry;
    history.readers.clear();
  } else {
    history.readers.insert(entry);
  }
}

int Timeline::append(Work work) {
  if (!std::holds_alternative<Group>(work)) ++landmarks_;
  entries_.push_back({.work = std::move(work), .time = static_cast<double>(entries_.size()), .landmarks = landmarks_});
  return static_cast<int>(entries_.size()) - 1;
}

/// The last product that the stage needs comes first, and then the largest of its other kernels: most is saved there.
std::vector<int> Timeline::candidates(const std::set<int>& needs) const {
  const auto group = [&](int entry) { return std::get_if<Group>(&entries_[entry].work); };
  std::vector<int> hosts;
  for (auto entry = needs.rbegin(); entry != needs.rend() && hosts.size() < kMaxCandidates; ++entry) {
    if (group(*entry) != nullptr) hosts.push_back(*entry);
  }
  std::ranges::stable_sort(hosts, std::greater(), [&](int entry) { return size_of(*group(entry)); });
  const auto is_product = [&](int entry) { return std::holds_alternative<FusedProduct>(entries_[entry].work); };
  if (auto products = needs | std::views::reverse | std::views::filter(is_product))
    hosts.insert(hosts.begin(), products.front());
  const auto count = static_cast<int>(entries_.size());
  for (int entry = count - 1; entry >= std::max(count - kMaxCandidates, 0); --entry) {
    if (group(entry) != nullptr && !needs.contains(entry)) hosts.push_back(entry);
  }
  return hosts;
}

bool Timeline::is_too_early(int host, const Stage& stage) const {
  return landmarks_ - entries_[host].landmarks > kMaxOvertaken && stage.target != graph::kNone &&
         !overwrites_base(*stage.node) && graph::is_large(graph_.type(stage.target));
}

bool Timeline::absorb(int host, const Stage& stage) {
  Work& work = entries_[host].work;
  if (auto* product = std::get_if<FusedProduct>(&work)) {
    if (!product->absorb(stage)) return false;
    entries_[host].epilogue.push_back(stage);
    return true;
  }
  std::optional<Group> joined = join(std::get<Group>(work), stage, target_);
  if (joined) work = std::move(*joined);
  return joined.has_value();
}

bool Timeline::try_to_join(int host, const Stage& stage, const std::set<int>& needs) {
  if (is_too_early(host, stage)) return false;
  // What the stage needs must run before the host. A kernel that comes later now may be free to move there.
  const double deadline = entries_[host].time;
  std::vector<std::pair<int, double>> moves;
  for (const int entry : needs) {
    if (entry == host || entries_[entry].time < deadline) continue;
    if (!std::holds_alternative<Group>(entries_[entry].work) || !entries_[entry].overwritten.empty()) return false;
    // It might pass another that stops, and no longer be the last.
    if (entry == last_stop_) return false;
    double earliest = deadline - 1;
    for (const int needed : entries_[entry].needs) earliest = std::max(earliest, entries_[needed].time);
    const double time = (earliest + deadline) / 2;
    if (time <= earliest || time >= deadline) return false;
    moves.emplace_back(entry, time);
  }
  if (!absorb(host, stage)) return false;
  for (const auto& [entry, time] : moves) entries_[entry].time = time;
  return true;
}

void Timeline::add(Stage stage, int data, const std::optional<Place>& overwritten) {
  std::set<int> needs;
  if (data > 0) needs.insert(readers_of_data_.at(data - 1));
  for (const Access& access : stage.accesses) needs.merge(needs_of(access.buffer, access.writes));
  const bool checks = stage.action == Stage::Action::Check;
  // A check means nothing off the traced path. And a write after all that may stop a run has nothing to undo.
  if (checks && last_guard_ >= 0) needs.insert(last_guard_);
  if (overwritten && last_stop_ >= 0) needs.insert(last_stop_);

  const std::vector<int> hosts = candidates(needs);
  const auto host = std::ranges::find_if(
      hosts, [&](int entry) { return !(overwritten && entry == last_stop_) && try_to_join(entry, stage, needs); });
  const int index = host != hosts.end() ? *host : append(Group(stage));

  needs.erase(index);
  entries_[index].needs.merge(needs);
  if (overwritten) entries_[index].overwritten.push_back(*overwritten);
  for (const Access& access : stage.accesses) record(index, access.buffer, access.writes);
  if (checks) entries_[index].stops = true;
  if (stage.node->kind == graph::Kind::Guard) last_guard_ = index;
  if (checks && (last_stop_ < 0 || entries_[index].time > entries_[last_stop_].time)) last_stop_ = index;
}

void Timeline::add(FusedProduct product) {
  const int index = append(std::move(product));
  const FusedProduct& added = std::get<FusedProduct>(entries_[index].work);
  for (const graph::ValueId buffer : added.operands()) record(index, buffer, /*writes=*/false);
  record(index, added.result(), /*writes=*/true);
}

void Timeline::add(Step step, std::span<const graph::ValueId> written, const std::optional<Place>& overwritten) {
  const std::vector<graph::ValueId> buffers = buffers_of(step);
  const bool stops = may_stop(step);
  const size_t data = data_of(step).size();
  const auto* call = std::get_if<CallStep>(&step);
  const bool guards =
      data > 0 || (call != nullptr && (!call->node->call->answers.empty() || call->node->call->has_guessed_sizes));
  const int index = append(std::move(step));
  readers_of_data_.insert(readers_of_data_.end(), data, index);
  for (const graph::ValueId buffer : buffers) record(index, buffer, /*writes=*/false);
  for (const graph::ValueId buffer : written) {
    if (buffer != graph::kNone) record(index, buffer, /*writes=*/true);
  }
  if (overwritten) entries_[index].overwritten.push_back(*overwritten);
  entries_[index].stops = stops;
  if (stops) last_stop_ = index;
  if (guards) last_guard_ = index;
}

std::vector<Timeline::Entry> Timeline::take() {
  std::ranges::stable_sort(entries_, {}, &Entry::time);
  return std::move(entries_);
}

}  // namespace fusee::schedule
