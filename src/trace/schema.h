// What the tracer must know of an operator beforehand. All else is read off the real call.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>

namespace fusee::tracing {

using Arguments = c10::ArrayRef<c10::IValue>;

/// As "aten::add.Tensor". One that changes a tensor's geometry in place has the name of its view.
std::string name_of(const c10::OperatorHandle& op);

/// Whether PyTorch or fusee itself defines it, so that it does no more than its schema and its tags say.
bool is_builtin(const c10::OperatorHandle& op);
/// Whether it only tells a profiler something.
bool is_annotation(const c10::OperatorHandle& op);
/// Whether it talks to other processes.
bool is_collective(const c10::OperatorHandle& op);
/// Whether it is the operator of runtime/collective.h, which stands for such a call.
bool is_restated_collective(const c10::OperatorHandle& op);
/// Whether it is there for something that a missed guard cannot undo, such as printing.
bool has_lasting_effect(const c10::OperatorHandle& op);
/// Whether this call draws random numbers, by its tag.
bool is_random(const c10::OperatorHandle& op, Arguments arguments);

/// Whether an argument is, or holds, a tensor that requires a gradient.
bool needs_gradient(Arguments arguments);
/// Whether this call changes the elements, or the geometry, of the argument at `index`.
bool writes(const c10::OperatorHandle& op, Arguments arguments, size_t index);
/// Whether all that it changes is its first argument's sizes, strides or offset.
bool only_reshapes(const c10::OperatorHandle& op);
/// Whether it only compares sizes, which its rule guards, or the sizes of storages, on which no value depends.
bool only_measures(const c10::OperatorHandle& op);
/// Whether it promises to return views, and so reads no element.
bool returns_views(const c10::OperatorHandle& op);
/// Whether its view can reach elements that its argument does not have.
bool addresses_storage(const c10::OperatorHandle& op);
/// Whether this call places its view by an offset from the start of the storage.
bool has_absolute_offset(const c10::OperatorHandle& op, Arguments arguments);

}  // namespace fusee::tracing
