// Puts proxies in the place of tensors, and symbols in the place of numbers, for the length of a trace.
#pragma once

#include <unordered_map>
#include <vector>

#include "binding/company.h"
#include "state/changes.h"
#include "state/contents.h"
#include "state/pattern.h"
#include "trace/tracer.h"

namespace fusee::binding {

/// Containers and instances are changed in place rather than copied, so that the function's own writes to them land
/// where they would in eager. A tensor has one proxy wherever it is held. A number has a symbol for each place: equal
/// numbers are often one object, and need not stay equal.
class StandIns {
 public:
  /// For each positional argument, a flag for each of a tensor's dimensions, or one for a number. All else is constant.
  using Variation = std::vector<std::vector<bool>>;

  /// Declares the tensors of the arguments, which the snapshot must have. Without `variation` the tracer decides.
  StandIns(state::Snapshot& snapshot, tracing::Tracer& tracer, const Variation* variation, Company& company);
  /// Withdraws them.
  ~StandIns();
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;

  /// The records of the tensors that were declared, in order.
  const std::vector<state::RecordId>& declared() const { return declared_; }
  /// Where the numbers that were declared are, in order.
  const std::vector<state::Varying>& varying() const { return varying_; }
  /// The record of the tensor that `object` stands in for, or kLeaf.
  state::RecordId record_of(PyObject* object) const;

  /// Declares and replaces what the snapshot has gained since the last time.
  void install();
  /// Has the tracer, which must be running, notice the closed-over tensors that the snapshot has gained.
  void announce();
  /// Repeats on wrapper tensors the assignments to their stand-ins. Other proxies share their tensors' attributes.
  void hand_back_attributes() const;
  /// Puts the originals back, in the places that still hold their stand-ins.
  void withdraw();
  /// Takes the stand-ins, and all other symbols, out of what the function wrote and returned. This is for a call that
  /// has no recipe.
  void sweep(std::span<const state::Change> changes, py::object& result) const;

 private:
  /// A value with symbols in it, and its stencil. Both are null if nothing in it varies.
  struct Varied {
    py::object stand_in;
    py::object stencil;
  };

  void declare(state::RecordId id, const tracing::Origin& origin, bool keeps_identity);
  py::object stand_in_for(const state::Site& site);
  py::object proxy_for(state::RecordId id);
  Varied vary(PyObject* value, const tracing::Origin& origin);
  Varied vary_items(PyObject* tuple, tracing::Origin origin);
  tracing::Origin origin_at(const state::Site& site) const;
  bool is_learning_rate(const state::Site& site) const;
  bool is_replaceable(const state::Site& site) const;
  PyObject* read(const state::Site& site) const;
  void write(const state::Site& site, PyObject* value) const;

  state::Snapshot& snapshot_;
  tracing::Tracer& tracer_;
  const Variation* variation_;
  Company& company_;
  size_t seen_sites_ = 0;
  size_t seen_records_ = 0;
  std::vector<state::Site> replaced_;
  std::vector<state::RecordId> declared_;
  std::vector<state::Varying> varying_;
  /// Null for a tensor that stands for itself.
  std::unordered_map<state::RecordId, py::object> proxies_;
  std::unordered_map<PyObject*, state::RecordId> records_;
  /// The stand-ins of wrapper tensors, as they were made.
  std::vector<state::Contents> wrappers_;
};

}  // namespace fusee::binding
