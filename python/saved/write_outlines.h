// What a signature's recipe makes, as outlines.
#pragma once

#include <map>

#include "saved/read_outlines.h"

namespace fusee::saved {

/// An instance becomes a record of its attributes, less those that are code.
class RecipeOutliner {
 public:
  using StepId = binding::Recipe::StepId;

  /// Both must outlive it.
  RecipeOutliner(const binding::Signature& signature, const PatternOutliner& pattern);

  /// Throws fusee::Error with the bare cause, in which `name` speaks of the object.
  store::Outline outline(StepId id, const std::string& name, int depth = 1) const;

 private:
  store::Outline outline_found(const binding::Signature::Found& found, const std::string& name) const;
  store::Outline outline_tuple(const binding::Recipe::Step& step, const std::string& name, int depth) const;
  store::Outline outline_instance(StepId id, const std::string& name, int depth) const;
  bool is_code(StepId id) const;

  const binding::Signature& signature_;
  const std::vector<binding::Recipe::Step>& steps_;
  const PatternOutliner& pattern_;
  std::map<StepId, const binding::Recipe::Fill*> fills_;
};

}  // namespace fusee::saved
