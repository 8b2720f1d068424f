#include "graph/constants.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/jit_type.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <stdexcept>
#include <string>

#include "graph/lifetimes.h"
#include "graph/spelling.h"
#include "sym/parser.h"

namespace fusee::graph {
namespace {

struct Enumerator {
  c10::TypeKind kind;
  int64_t code;
  std::string_view name;
};

constexpr Enumerator format(c10::MemoryFormat code, std::string_view name) {
  return {c10::TypeKind::MemoryFormatType, static_cast<int64_t>(code), name};
}

constexpr std::array kEnumerators{Enumerator{c10::TypeKind::LayoutType, static_cast<int64_t>(c10::kStrided), "strided"},
                                  format(c10::MemoryFormat::Contiguous, "contiguous_format"),
                                  format(c10::MemoryFormat::Preserve, "preserve_format"),
                                  format(c10::MemoryFormat::ChannelsLast, "channels_last"),
                                  format(c10::MemoryFormat::ChannelsLast3d, "channels_last_3d")};

c10::TypeKind kind_taken_by(const c10::Argument& formal) {
  const auto optional = formal.real_type()->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : formal.real_type())->kind();
}

std::optional<std::string_view> name_of_code(c10::TypeKind kind, int64_t code) {
  if (kind == c10::TypeKind::ScalarTypeType && code >= 0 && code < static_cast<int>(c10::ScalarType::Undefined)) {
    return name_of(static_cast<c10::ScalarType>(code));
  }
  for (const Enumerator& each : kEnumerators) {
    if (each.kind == kind && each.code == code) return each.name;
  }
  return std::nullopt;
}

at::Tensor memory_of(const at::Tensor& tensor) {
  return tensor.detach().as_strided({Type::of(tensor).span().value()}, {1});
}

at::Tensor laid_over(const at::Tensor& memory, const Type& type) {
  return memory.to(type.device).as_strided(sym::values(type.sizes), sym::values(type.strides));
}

void write_list(std::ostream& out, const c10::impl::GenericList& list) {
  if (list.elementType()->kind() != c10::TypeKind::IntType) out << "list<" << list.elementType()->str() << '>';
  out << '[';
  write_each(out, list.vec(), [&](const c10::IValue& item) { write_constant(out, item); });
  out << ']';
}

void write_elements(std::ostream& out, const at::Tensor& tensor) {
  const at::Tensor memory = memory_of(tensor);
  write_type(out << "tensor(", Type::of(tensor));
  out << ", [";
  for (int64_t i = 0; i < memory.numel(); ++i) write_constant(out << (i == 0 ? "" : ", "), memory[i].item());
  out << "])";
}

void write_tensor(std::ostream& out, const at::Tensor& tensor) {
  if (!tensor.defined()) {
    out << "undefined";
  } else if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    write_constant(out << "wrapped(", tensor.item());
    out << ')';
  } else if (tensor.is_cpu() && tensor.layout() == c10::kStrided && !tensor.is_quantized() && !tensor.is_nested()) {
    write_elements(out, tensor);
  } else {
    out << "<Tensor>";
  }
}

template <class Integer>
std::optional<Integer> to_integer(std::string_view word, int base = 10) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number, base);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

c10::Scalar read_scalar(sym::Scanner& scanner) {
  const c10::IValue number = read_constant(scanner);
  if (!number.isScalar()) throw std::invalid_argument("expected a number, found a " + number.tagKind());
  return number.toScalar();
}

c10::IValue read_items(sym::Scanner& scanner, const c10::TypePtr& element) {
  c10::impl::GenericList list(element);
  scanner.items_until("]", [&] {
    c10::IValue item = scanner.nested([&] { return read_constant(scanner); });
    if (!item.type()->isSubtypeOf(*element)) {
      throw std::invalid_argument("a list of " + element->str() + " holds a " + item.tagKind());
    }
    list.push_back(std::move(item));
  });
  return list;
}

c10::IValue read_typed_list(sym::Scanner& scanner) {
  const std::array<c10::TypePtr, 8> elements{
      c10::FloatType::get(),  c10::BoolType::get(), c10::NumberType::get(), c10::StringType::get(),
      c10::TensorType::get(), c10::AnyType::get(),  c10::SymIntType::get(), c10::OptionalType::ofTensor()};
  for (const c10::TypePtr& element : elements) {
    if (scanner.accept(element->str() + ">[")) return read_items(scanner, element);
  }
  scanner.fail("the type of a list's items");
}

c10::IValue read_complex(sym::Scanner& scanner) {
  const double real = read_scalar(scanner).toDouble();
  scanner.expect(",");
  return c10::complex<double>(real, read_scalar(scanner).toDouble());
}

c10::IValue read_device(sym::Scanner& scanner) { return c10::Device(scanner.quoted()); }

c10::IValue read_wrapped(sym::Scanner& scanner) { return at::native::wrapped_scalar_tensor(read_scalar(scanner)); }

c10::IValue read_elements(sym::Scanner& scanner) {
  const Type type = read_type(scanner);
  scanner.expect(",");
  scanner.expect("[");
  std::vector<c10::Scalar> elements;
  scanner.items_until("]", [&] { elements.push_back(read_scalar(scanner)); });
  const int64_t count = std::ssize(elements);
  if (type.span() != count) throw std::invalid_argument(c10::str("expected ", type.span(), " elements, found ", count));
  const at::Tensor memory = at::empty({count}, type.dtype);
  for (int64_t i = 0; i < count; ++i) memory[i].fill_(elements[i]);
  return laid_over(memory, type);
}

c10::IValue read_bytes(sym::Scanner& scanner) {
  const Type type = read_type(scanner);
  const std::string_view digits = scanner.accept(",") ? scanner.word() : "";
  const sym::Expr expected = type.device.is_meta() ? 0 : 2 * bytes_of(type);
  if (expected != std::ssize(digits)) {
    throw std::invalid_argument(c10::str("expected ", expected, " hexadecimal digits, found ", digits.size()));
  }
  const at::Tensor memory =
      at::empty({type.span().value()}, at::dtype(type.dtype).device(digits.empty() ? type.device : c10::kCPU));
  for (size_t i = 0; i < digits.size() / 2; ++i) {
    const std::optional<uint8_t> byte = to_integer<uint8_t>(digits.substr(2 * i, 2), 16);
    if (!byte) throw std::invalid_argument("the bytes of a tensor must be hexadecimal");
    static_cast<uint8_t*>(memory.mutable_data_ptr())[i] = *byte;
  }
  return laid_over(memory, type);
}

c10::IValue read_enclosed(sym::Scanner& scanner, c10::IValue (*read)(sym::Scanner&)) {
  c10::IValue constant = scanner.nested([&] { return read(scanner); });
  scanner.expect(")");
  return constant;
}

c10::IValue constant_named(std::string_view word) {
  if (word == "None") return {};
  if (word == "true" || word == "false") return word == "true";
  if (word == "undefined") return at::Tensor();
  if (const auto integer = to_integer<int64_t>(word)) return *integer;
  if (const auto large = to_integer<uint64_t>(word)) return c10::Scalar(*large);
  if (const auto real = sym::float_named(word)) return *real;
  if (const auto dtype = dtype_named(word)) return *dtype;
  if (const auto* found = std::ranges::find(kEnumerators, word, &Enumerator::name); found != kEnumerators.end()) {
    return found->code;
  }
  throw std::invalid_argument(c10::str("expected a constant, found '", word, "'"));
}

}  // namespace

void write_constant(std::ostream& out, const c10::IValue& constant) {
  if (constant.isNone()) {
    out << "None";
  } else if (constant.isBool()) {
    out << (constant.toBool() ? "true" : "false");
  } else if (constant.isInt()) {
    out << constant.toInt();
  } else if (constant.isUnsigned()) {
    out << constant.toUInt();
  } else if (constant.isDouble()) {
    out << sym::Number(constant.toDouble());
  } else if (constant.isComplexDouble()) {
    const c10::complex<double> number = constant.toComplexDouble();
    out << "complex(" << sym::Number(number.real()) << ", " << sym::Number(number.imag()) << ')';
  } else if (constant.isString()) {
    write_quoted(out, constant.toStringRef());
  } else if (constant.isDevice()) {
    out << "device(\"" << constant.toDevice() << "\")";
  } else if (constant.isList()) {
    write_list(out, constant.toList());
  } else if (constant.isTensor()) {
    write_tensor(out, constant.toTensor());
  } else {
    out << '<' << constant.tagKind() << '>';
  }
}

void write_constant(std::ostream& out, const c10::IValue& constant, const c10::Argument& formal) {
  const auto name = constant.isInt() ? name_of_code(kind_taken_by(formal), constant.toInt()) : std::nullopt;
  if (name) {
    out << *name;
  } else {
    write_constant(out, constant);
  }
}

void write_bytes(std::ostream& out, const at::Tensor& tensor) {
  write_type(out << "bytes(", Type::of(tensor));
  if (!tensor.is_meta() && tensor.numel() > 0) {
    const at::Tensor memory = memory_of(tensor).cpu();
    out << ", ";
    for (const char byte : std::span(static_cast<const char*>(memory.const_data_ptr()), memory.nbytes())) {
      write_hexadecimal(out, byte);
    }
  }
  out << ')';
}

bool has_name_if_needed(const c10::IValue& constant, const c10::Argument& formal) {
  const c10::TypeKind kind = kind_taken_by(formal);
  const bool needs_name =
      kind == c10::TypeKind::ScalarTypeType || std::ranges::count(kEnumerators, kind, &Enumerator::kind) > 0;
  return !needs_name || !constant.isInt() || name_of_code(kind, constant.toInt());
}

c10::IValue read_constant(sym::Scanner& scanner) {
  if (scanner.next_is("\"")) return scanner.quoted();
  if (scanner.next_is("<")) scanner.fail("a constant that has a text form");
  if (scanner.accept("[")) return read_items(scanner, c10::IntType::get());
  if (scanner.accept("list<")) return read_typed_list(scanner);
  if (scanner.accept("complex(")) return read_enclosed(scanner, read_complex);
  if (scanner.accept("device(")) return read_enclosed(scanner, read_device);
  if (scanner.accept("wrapped(")) return read_enclosed(scanner, read_wrapped);
  if (scanner.accept("tensor(")) return read_enclosed(scanner, read_elements);
  if (scanner.accept("bytes(")) return read_enclosed(scanner, read_bytes);
  return constant_named(scanner.word("+-."));
}

}  // namespace fusee::graph
