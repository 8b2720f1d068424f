#include "schedule/inliner.h"

#include <c10/util/hash.h>

#include <ranges>
#include <stdexcept>

#include "graph/layout.h"
#include "schedule/store_or_inline.h"
#include "sym/algebra.h"

namespace fusee::schedule {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using loops::kNoRef;
using loops::Ref;
using scalar::DType;

size_t Inliner::Hash::operator()(const Request& request) const {
  return c10::get_hash(request.value, request.coordinates, request.mask);
}

Inliner::Inliner(const Storage& storage, loops::Builder& builder)
    : Inliner(storage, builder, [&](ValueId value, DType dtype, const sym::Expr& address, Ref mask) {
        return builder.load(builder.argument(storage.buffer(value)), dtype, address, mask);
      }) {}

Ref Inliner::element(ValueId value, sym::Exprs coordinates, Ref mask) {
  const Type& type = graph_.type(value);
  if (type.numel() == 0) return number(0, dtype(value));
  bool needs_mask = false;
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (type.sizes[dim] == 1) coordinates[dim] = 0;
    needs_mask = needs_mask || (mask != kNoRef && !sym::is_within(coordinates[dim], type.sizes[dim]));
  }
  // A mask only keeps loads within their tensors. Without it, more requests are the same.
  Request request{value, std::move(coordinates), needs_mask ? mask : kNoRef};
  const auto found = known_.find(request);
  if (found != known_.end() && builder_.is_visible(found->second)) return found->second;
  const Ref result = storage_.is_stored(value)
                         ? load_(value, dtype(value), sym::dot(request.coordinates, type.strides), request.mask)
                         : compute(value, request.coordinates, request.mask);
  known_.insert_or_assign(std::move(request), result);
  return result;
}

Ref Inliner::compute(ValueId value, const sym::Exprs& coordinates, Ref mask) {
  const Node& node = *graph_.definition(value);
  switch (node.kind) {
    case Kind::Constant: return number(node.constant, dtype(value));
    case Kind::Number: return builder_.cast(builder_.number(node.number), dtype(value));
    case Kind::Iota: return builder_.index(node.map[0].substitute(coordinates));
    case Kind::View: return view(node, coordinates, mask);
    case Kind::Remap: return element(node.inputs[0], apply_map(node, coordinates, mask), mask);
    case Kind::Pad: return pad(node, coordinates, mask);
    case Kind::Cat: return cat(node, coordinates, mask);
    case Kind::Reduce: return reduce(node, coordinates, mask);
    case Kind::Elementwise: {
      std::vector<Ref> operands;
      operands.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) operands.push_back(broadcast(input, coordinates, mask));
      return builder_.compute(node.op, dtype(value), std::move(operands));
    }
    default: throw std::logic_error("a value that must be stored was inlined");
  }
}

Ref Inliner::broadcast(ValueId value, const sym::Exprs& coordinates, Ref mask) {
  return element(value, {coordinates.end() - graph_.type(value).rank(), coordinates.end()}, mask);
}

Ref Inliner::number(const c10::IValue& constant, DType dtype) {
  const c10::Scalar scalar = constant.toScalar();
  return builder_.cast(scalar.isFloatingPoint() ? builder_.real(DType::F64, scalar.toDouble())
                                                : builder_.integer(DType::I64, scalar.toLong()),
                       dtype);
}

sym::Exprs Inliner::apply_map(const Node& node, const sym::Exprs& coordinates, Ref mask) {
  const auto indices = std::span(node.inputs).subspan(node.kind == Kind::Scatter ? 2 : 1);
  sym::Exprs symbols = coordinates;
  symbols.resize(coordinates.size() + indices.size());
  for (const sym::Expr& coordinate : node.map) {
    coordinate.for_each_atom([&](const sym::Atom& atom) {
      if (std::cmp_less(atom.id, coordinates.size())) return;
      symbols[atom.id] = builder_.bind(broadcast(indices[atom.id - coordinates.size()], coordinates, mask), atom);
    });
  }
  sym::Exprs mapped;
  mapped.reserve(node.map.size());
  for (const sym::Expr& coordinate : node.map) mapped.push_back(coordinate.substitute(symbols));
  return mapped;
}

Ref Inliner::view(const Node& node, const sym::Exprs& coordinates, Ref mask) {
  const ValueId base = node.inputs[0];
  const sym::Expr address = node.offset + sym::dot(coordinates, graph_.type(node.result()).strides);
  if (storage_.is_stored(base)) return load_(base, dtype(node.result()), address, mask);
  return element(base, coordinates_of(address, graph_.type(base)), mask);
}

Ref Inliner::element_if(Ref condition, ValueId value, sym::Exprs coordinates, Ref mask, Ref otherwise) {
  if (builder_.known(condition) == false) return otherwise;
  const Ref inside = element(value, std::move(coordinates), builder_.both(mask, condition));
  return otherwise == kNoRef ? inside
                             : builder_.compute(scalar::Op::Select, dtype(value), {condition, inside, otherwise});
}

Ref Inliner::pad(const Node& node, const sym::Exprs& coordinates, Ref mask) {
  const ValueId input = node.inputs[0];
  sym::Exprs mapped = apply_map(node, coordinates, mask);
  Ref inside = builder_.integer(DType::Bool, 1);
  for (size_t dim = 0; dim < mapped.size(); ++dim) {
    inside = builder_.both(inside, builder_.within(mapped[dim], graph_.type(input).sizes[dim]));
  }
  return element_if(inside, input, std::move(mapped), mask, number(node.constant, dtype(input)));
}

Ref Inliner::cat(const Node& node, const sym::Exprs& coordinates, Ref mask) {
  const int dim = node.dims[0];
  Ref result = kNoRef;
  sym::Exprs in_part = coordinates;
  for (const ValueId part : node.inputs) {
    const sym::Expr size = graph_.type(part).sizes[dim];
    if (size != 0) result = element_if(builder_.within(in_part[dim], size), part, in_part, mask, result);
    in_part[dim] = in_part[dim] - size;
  }
  return result == kNoRef ? number(0, dtype(node.result())) : result;
}

Ref Inliner::reduce(const Node& node, sym::Exprs coordinates, Ref mask) {
  const ValueId input = node.inputs[0];
  const sym::Exprs& sizes = graph_.type(input).sizes;
  const int64_t count = reduced_count(graph_, node).value();
  Ref result = builder_.identity(node.op, dtype(input));
  for (int64_t term = 0; term < count; ++term) {
    int64_t rest = term;
    for (const int dim : std::views::reverse(node.dims)) {
      coordinates[dim] = rest % sizes[dim].value();
      rest /= sizes[dim].value();
    }
    const Ref next = element(input, coordinates, mask);
    // A sum does start from zero, which turns a lone -0 into +0 as eager's does.
    result = term == 0 && node.op != scalar::Op::Add ? next : builder_.compute(node.op, dtype(input), {result, next});
  }
  return result;
}

}  // namespace fusee::schedule
