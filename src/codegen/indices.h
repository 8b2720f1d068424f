// Index expressions as code. Each part of an address is computed in the outermost loop that has its symbols.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "sym/expr.h"

namespace fusee::codegen {

class Indices {
 public:
  explicit Indices(llvm::IRBuilder<>& ir) : ir_(ir) {}

  /// Enters the body of a loop. What does not depend on it goes before the terminator of `preheader`.
  /// With several lanes, `first` is the symbol's value in lane 0.
  void enter(llvm::BasicBlock* preheader, int symbol, llvm::Value* first, int lanes);
  void leave();
  /// Gives a symbol an int64 value, scalar or vector.
  void bind(int symbol, llvm::Value* value);

  void bind_parameter(int parameter, llvm::Value* value) { parameters_[parameter] = value; }
  /// Of the enclosing vector loop; one outside any.
  int lanes() const { return scopes_.back().lanes; }
  /// The constant step from lane to lane, if there is one.
  std::optional<int64_t> lane_stride(const sym::Expr& expr) const;
  /// Likewise, but it may depend on parameters. Needs `expr` to have no bound symbol that varies.
  std::optional<sym::Expr> lane_slope(const sym::Expr& expr) const { return expr.slope(scopes_.back().vector_symbol); }

  /// A scalar if all lanes agree, or else a vector.
  llvm::Value* value(const sym::Expr& expr, llvm::Type* integer);
  /// The address of element `expr` in lane 0. Needs a lane stride.
  llvm::Value* first_address(llvm::Value* base, llvm::Type* element, const sym::Expr& expr);
  /// The address in each lane.
  llvm::Value* addresses(llvm::Value* base, llvm::Type* element, const sym::Expr& expr);

 private:
  struct Symbol {
    llvm::Value* value = nullptr;
    size_t depth = 0;
  };
  struct Step {
    llvm::Value* from;
    sym::Expr bytes;
    llvm::Value* to;
  };
  struct Scope {
    llvm::BasicBlock* preheader = nullptr;
    int lanes = 1;
    int vector_symbol = -1;
    std::unordered_map<sym::Expr, llvm::Value*> atoms;
    std::vector<Step> steps;
  };

  bool varies(const sym::Expr& expr) const;
  size_t depth_of(const sym::Expr& expr) const;
  sym::Expr varying_part(const sym::Expr& expr) const;
  void move_to(size_t depth);

  /// In lane 0, as an int64.
  llvm::Value* first_value(const sym::Expr& expr);
  llvm::Value* first_value(const sym::Term& term);
  llvm::Value* lane_values(const sym::Expr& expr, llvm::Type* integer);
  llvm::Value* lane_values(const sym::Atom& atom, llvm::Type* integer);
  llvm::Value* apply(const sym::Atom& atom, llvm::Value* lhs, llvm::Value* rhs);

  llvm::IRBuilder<>& ir_;
  std::vector<Scope> scopes_{1};
  std::unordered_map<int, Symbol> symbols_;
  std::unordered_map<int, llvm::Value*> parameters_;
};

/// The vector 0, 1, 2, ...
llvm::Constant* lane_numbers(llvm::Type* integer, int lanes);

}  // namespace fusee::codegen
