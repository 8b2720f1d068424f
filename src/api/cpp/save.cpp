// Says the signatures of the C++ entrance in words that a file can hold.
#include <fusee/detail/core.h>
#include <fusee/error.h>

#include "api/cpp/signature.h"
#include "api/saved/saver.h"

namespace fusee::detail {
namespace {

using store::Outline;

/// Reads the arguments or the result, and then goes on to the numbers of the state.
class TokenReader {
 public:
  TokenReader(std::span<const Token> tokens, const api::NumberPattern& numbers, Outline::Form tensor_form)
      : tokens_(tokens), numbers_(numbers.numbers()), tensor_form_(tensor_form) {}

  bool is_done() const { return tokens_.empty(); }
  int holes_for_numbers() const { return words_; }

  Outline take() {
    const Token& token = tokens_.front();
    tokens_ = tokens_.subspan(1);
    switch (token.form) {
      case Token::Form::Constant: return {.constant = token.constant};
      case Token::Form::Tensor: return {.form = tensor_form_, .index = tensors_++};
      case Token::Form::Number: return take_number();
      case Token::Form::Other: throw Error("it takes or returns a complex Scalar. Pass that in a tensor");
      default: break;
    }
    Outline container{Outline::Form::Container,
                      token.form == Token::Form::List ? Value::Kind::List : Value::Kind::Tuple};
    while (container.items.size() < token.items) container.items.push_back(take());
    return container;
  }

  Outline take_number() {
    const sym::Number& number = numbers_.front();
    numbers_ = numbers_.subspan(1);
    return store::outline_of(number, number.is_constant() ? 0 : words_++);
  }

  void go_on_to(const api::NumberPattern& numbers) { numbers_ = numbers.numbers(); }

 private:
  std::span<const Token> tokens_;
  std::span<const sym::Number> numbers_;
  Outline::Form tensor_form_;
  int tensors_ = 0;
  int words_ = 0;
};

class FlatSaver {
 public:
  explicit FlatSaver(api::Saver& saver) : saver_(&saver) {}

  void add(const api::CompiledVariant& variant, const Flat& module_tree) {
    const auto& signature = static_cast<const FlatSignature&>(*variant.signature);
    const std::string_view tree(module_tree.bytes.data(), module_tree.bytes.size());
    if (!signature.arguments.ends_with(tree) || !signature.state.conditions_hold()) return;
    if (!signature.state.effects.empty()) throw Error("it gives code to fusee::after_call, and a file holds no code");
    api::Interface interface;
    add_arguments(signature, interface);
    add_result(signature, interface);
    saver_->add(variant, std::move(interface));
  }

 private:
  void add_arguments(const FlatSignature& signature, api::Interface& interface) {
    TokenReader reader(signature.argument_tokens, signature.argument_numbers, Outline::Form::Input);
    Outline& arguments = interface.arguments = {Outline::Form::Container, Value::Kind::Dict};
    while (!reader.is_done()) arguments.items.push_back(reader.take());
    for (auto& argument : store::ParameterNames().arrange(arguments.items.size(), {})) {
      arguments.keys.emplace_back(std::move(argument.name));
    }
    reader.go_on_to(signature.state.values);
    for (const api::Variable& variable : signature.state.read) {
      interface.reads.push_back({cell_of(variable), reader.take_number()});
    }
    interface.number_count = reader.holes_for_numbers();
  }

  void add_result(const FlatSignature& signature, api::Interface& interface) {
    TokenReader reader(signature.result_tokens, signature.result_numbers, Outline::Form::Result);
    interface.returns = reader.take();
    for (const api::Variable& variable : signature.state.written) {
      interface.writes.push_back({cell_of(variable), reader.take_number()});
    }
  }

  int cell_of(api::Variable variable) {
    const auto [cell, is_new] = cells_.try_emplace(variable);
    if (is_new) cell->second = saver_->add_cell("variable", std::visit([](auto* at) { return Value(*at); }, variable));
    return cell->second;
  }

  api::Saver* saver_;
  std::unordered_map<api::Variable, int> cells_;
};

}  // namespace

void FunctionCore::save(const std::filesystem::path& path, const Flat& module_tree,
                        const std::vector<std::pair<std::string, at::Tensor>>& names) const {
  api::save(function_->name(), path, [&] {
    api::Saver saver(*function_, {});
    for (const auto& [name, tensor] : names) saver.name_weight(tensor, name);
    FlatSaver flat(saver);
    for (const api::CompiledVariant* variant : function_->variants()) flat.add(*variant, module_tree);
    return std::move(saver).finish();
  });
}

}  // namespace fusee::detail
