#include "graph/spelling.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/jit_type.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>
#include <string>

#include "sym/parser.h"

namespace fusee::graph {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"call", "literal", "constant", "number", "iota", "elementwise", "view", "remap", "pad", "cat", "reduce", "matmul",
     "attention", "update", "scatter", "require", "guard", "read"});
static_assert(kKindNames.size() == static_cast<size_t>(Kind::Read) + 1);

constexpr auto kBrackets = std::to_array<Brackets>({{},
                                                    {},
                                                    {"tensors[", "]"},
                                                    {"optional[", "]"},
                                                    {"number(", ")"},
                                                    {"wrapped_number(", ")"},
                                                    {"ints[", "]"},
                                                    {"scalars[", "]"}});
static_assert(kBrackets.size() == static_cast<size_t>(Argument::Form::ScalarList) + 1);

std::optional<c10::ScalarType> dtype_named(std::string_view name) {
  for (int code = 0; code < static_cast<int>(c10::ScalarType::Undefined); ++code) {
    if (name_of(static_cast<c10::ScalarType>(code)) == name) return static_cast<c10::ScalarType>(code);
  }
  return std::nullopt;
}

void write_list(std::ostream& out, const c10::impl::GenericList& list) {
  if (list.elementType()->kind() != c10::TypeKind::IntType) out << "list<" << list.elementType()->str() << '>';
  out << '[';
  write_each(out, list.vec(), [&](const c10::IValue& item) { write_constant(out, item); });
  out << ']';
}

void write_elements(std::ostream& out, const at::Tensor& tensor) {
  const Type type = Type::of(tensor);
  const at::Tensor memory = tensor.detach().as_strided({type.span().value()}, {1});
  write_type(out << "tensor(", type);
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

template <class Number>
std::optional<Number> to_number(std::string_view word) {
  Number number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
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
    c10::IValue item = read_constant(scanner);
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
  const at::Tensor memory = at::empty({count}, at::dtype(type.dtype).device(type.device));
  for (int64_t i = 0; i < count; ++i) memory[i].fill_(elements[i]);
  return memory.as_strided(sym::values(type.sizes), sym::values(type.strides));
}

c10::IValue read_enclosed(sym::Scanner& scanner, c10::IValue (*read)(sym::Scanner&)) {
  c10::IValue constant = read(scanner);
  scanner.expect(")");
  return constant;
}

c10::IValue constant_named(std::string_view word) {
  if (word == "None") return {};
  if (word == "true" || word == "false") return word == "true";
  if (word == "undefined") return at::Tensor();
  if (const auto integer = to_number<int64_t>(word)) return *integer;
  if (const auto large = to_number<uint64_t>(word)) return c10::Scalar(*large);
  if (const auto real = to_number<double>(word)) return *real;
  if (const auto dtype = dtype_named(word)) return *dtype;
  throw std::invalid_argument(c10::str("expected a constant, found '", word, "'"));
}

}  // namespace

std::string_view name_of(Kind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::optional<Kind> kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  return found == kKindNames.end() ? std::nullopt : std::optional(static_cast<Kind>(found - kKindNames.begin()));
}

std::string_view name_of(c10::ScalarType dtype) {
  const std::optional<scalar::DType> native = native_dtype(dtype);
  return native ? scalar::name_of(*native) : c10::toString(dtype);
}

Brackets brackets_of(Argument::Form form) { return kBrackets.at(static_cast<size_t>(form)); }

std::optional<Argument::Form> accept_bracket(sym::Scanner& scanner) {
  for (size_t form = 0; form < kBrackets.size(); ++form) {
    const std::string_view open = kBrackets[form].open;
    if (!open.empty() && scanner.accept(open)) return static_cast<Argument::Form>(form);
  }
  return std::nullopt;
}

void write_exprs(std::ostream& out, const sym::Exprs& exprs) {
  write_each(out, exprs, [&](const sym::Expr& expr) { out << expr; });
}

void write_number(std::ostream& out, const sym::Number& number) {
  if (number.kind() == sym::Number::Kind::Int) {
    out << number;
  } else {
    out << (number.is_float() ? "float(" : "bool(") << number << ')';
  }
}

void write_quoted(std::ostream& out, std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  out << '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      out << "\\x" << kHex[c / 16] << kHex[c % 16];
    } else {
      out << (c == '"' || c == '\\' ? "\\" : "") << c;
    }
  }
  out << '"';
}

void write_type(std::ostream& out, const Type& type) {
  write_exprs(out << name_of(type.dtype) << '[', type.sizes);
  out << ']';
  if (type.strides != Type::contiguous(type.dtype, type.sizes).strides) {
    write_exprs(out << '{', type.strides);
    out << '}';
  }
  if (type.device != c10::Device(c10::kCPU)) out << '@' << type.device;
}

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

sym::Exprs read_exprs(sym::Scanner& scanner, std::string_view close) {
  sym::Exprs exprs;
  scanner.items_until(close, [&] { exprs.push_back(sym::parse(scanner)); });
  return exprs;
}

sym::Number read_number(sym::Scanner& scanner) {
  const bool is_float = scanner.accept("float(");
  if (!is_float && !scanner.accept("bool(")) return sym::parse(scanner);
  sym::Number number;
  if (scanner.next_is("p")) {
    number = {is_float ? sym::Number::Kind::Float : sym::Number::Kind::Bool, sym::parse(scanner)};
  } else {
    const c10::Scalar constant = read_scalar(scanner);
    number = is_float ? sym::Number(constant.toDouble()) : sym::Number(constant.toBool());
  }
  scanner.expect(")");
  return number;
}

Type read_type(sym::Scanner& scanner) {
  const std::string_view name = scanner.word();
  const std::optional<c10::ScalarType> dtype = dtype_named(name);
  if (!dtype) throw std::invalid_argument(c10::str("there is no dtype '", name, "'"));
  scanner.expect("[");
  Type type = Type::contiguous(*dtype, read_exprs(scanner, "]"));
  if (scanner.accept("{")) type.strides = read_exprs(scanner, "}");
  if (type.strides.size() != type.sizes.size()) throw std::invalid_argument("a type needs one stride for each size");
  if (scanner.accept("@")) type.device = c10::Device(std::string(scanner.word(":")));
  return type;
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
  return constant_named(scanner.word("+-."));
}

}  // namespace fusee::graph
