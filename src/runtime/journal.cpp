#include "runtime/journal.h"

#include <algorithm>
#include <utility>

namespace fusee::runtime {
namespace {

thread_local Journal* innermost_journal = nullptr;

}  // namespace

Journal::Journal() : outer_(std::exchange(innermost_journal, this)) {}

Journal::~Journal() { innermost_journal = outer_; }

size_t Journal::position() { return innermost_journal != nullptr ? innermost_journal->position_ : 0; }

void Journal::rewind(size_t position) {
  if (innermost_journal != nullptr) innermost_journal->position_ = position;
}

bool Journal::is_ahead() { return innermost_journal != nullptr && position() < innermost_journal->entries_.size(); }

void Journal::run_once(const std::string& name, std::span<const at::Tensor> written,
                       c10::function_ref<void()> communicate) {
  Journal* journal = innermost_journal;
  if (journal == nullptr) return communicate();
  if (is_ahead()) return journal->entries_[journal->position_++].repeat(name, written);

  ++journal->position_;
  try {
    communicate();
  } catch (...) {
    journal->entries_.push_back({name, {}, std::current_exception()});
    throw;
  }
  // The attempt may go on to overwrite them.
  Entry& entry = journal->entries_.emplace_back(Entry{name, {}, nullptr});
  for (const at::Tensor& tensor : written) entry.results.push_back(tensor.clone());
}

void Journal::Entry::repeat(const std::string& asked, std::span<const at::Tensor> written) const {
  if (error) std::rethrow_exception(error);
  const auto fits = [](const at::Tensor& a, const at::Tensor& b) { return a.sizes() == b.sizes(); };
  TORCH_CHECK(asked == name && std::ranges::equal(written, results, fits), "fusee: compiled code has run ", name,
              " in this call, but the function itself comes to another collective, ", asked,
              ". Its path depends on something that fusee does not watch.");
  for (size_t i = 0; i < written.size(); ++i) written[i].copy_(results[i]);
}

}  // namespace fusee::runtime
