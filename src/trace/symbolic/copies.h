// `reshape` and `contiguous` copy a tensor for general sizes that they would only view if a size were zero or one. The
// values are the same either way, so the sizes are guarded only if the function can tell a copy from a view.
#pragma once

#include <c10/core/MemoryFormat.h>

#include <optional>
#include <vector>

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"

namespace fusee::tracing {

class Copies {
 public:
  explicit Copies(Ledger& ledger) : ledger_(&ledger) {}

  /// Answers a symbolic proxy's `is_contiguous`, which is `really` in the traced call.
  bool is_contiguous(AliasId alias, c10::MemoryFormat format, bool really);
  /// `Tensor::contiguous` asks just as a user would, before it calls the operator. So a no is guarded only once the
  /// next operator shows that it was not that. `copied` is the operand if that operator is `contiguous`.
  void close_question(AliasId copied = kNoAlias);

  /// `copy` was made for general sizes: by `contiguous` if there is a format, else by `reshape`.
  void add(AliasId source, AliasId copy, std::optional<c10::MemoryFormat> format);
  /// Needs the buffers separated. Guards those copies that are written later, or returned beside their source.
  void guard_those_that_show(const Declarations& declared);

 private:
  struct Question {
    AliasId alias = kNoAlias;
    c10::MemoryFormat format = c10::MemoryFormat::Contiguous;
    /// How often it has been asked in a row.
    int count = 0;
  };
  struct Copy {
    AliasId source = kNoAlias;
    AliasId copy = kNoAlias;
    std::optional<c10::MemoryFormat> format;
    /// How many steps there were then.
    size_t time = 0;
  };

  void guard(const Copy& copy) const;

  Ledger* ledger_;
  std::optional<Question> question_;
  std::vector<Copy> copies_;
};

}  // namespace fusee::tracing
