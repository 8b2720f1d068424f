// A window that slides over the last dimensions of a tensor: what pools and stencils share.
#pragma once

#include <c10/util/FunctionRef.h>

#include "ops/site.h"

namespace fusee::ops {

struct Window {
  /// How it covers one dimension of the input. `first` and `end` are written over `axes(sizes)`.
  struct Reach {
    Expr first;  ///< Where its first tap lies, which may be in the padding.
    Expr taps;
    Expr step;
    Expr end;  ///< Past its last tap. Only an adaptive window may end before its taps do.
  };

  /// Each list has an entry per dimension, or one for all of them.
  static Window sliding(Exprs sizes, int rank, const Ints& kernel, const Ints& stride, const Ints& padding,
                        const Ints& dilation);
  /// Windows of nearly equal size that together cover `input`.
  static Window adaptive(Exprs sizes, int rank, const Exprs& input);

  /// How many a window has in all.
  Expr taps() const;

  Exprs sizes;  ///< Of the result.
  std::vector<Reach> reaches;
};

/// One tap of every window; or, in a large window, all of its taps, along further dimensions.
class Tap {
 public:
  Tap(const Window& window, Exprs sizes, Exprs offsets);

  /// The element of the input under the tap, or the number `fill` in the padding.
  Value read(Value input, Value fill) const;
  /// The element of `result`, which has the window's sizes, that the tap contributes to.
  Value own(Value result) const;

  /// The domain: the window's sizes, then those of any further dimensions.
  const Exprs& sizes() const { return sizes_; }
  /// The place of the tap within its window.
  const Exprs& offsets() const { return offsets_; }

 private:
  const Window* window_;
  Exprs sizes_;
  Exprs offsets_;
};

/// Combines the terms of each window with Add, Min or Max.
Value fold(Op op, const Window& window, c10::function_ref<Value(const Tap&)> term);

}  // namespace fusee::ops
