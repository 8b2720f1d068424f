// What stands behind include/fusee/saved.h.
#include "api/saved/loaded.h"

#include <fusee/saved.h>

#include "api/saved/saver.h"

namespace fusee {

Value Loaded::call(std::vector<Value> arguments, Keywords keywords) const {
  std::vector<std::string> names;
  for (auto& [name, value] : keywords) {
    names.push_back(std::move(name));
    arguments.push_back(std::move(value));
  }
  api::Host host;
  return (*core_)(host, std::move(arguments), names);
}

std::map<std::string, Value> Loaded::state() const {
  std::map<std::string, Value> values;
  for (auto& [name, value] : core_->state()) values.emplace(std::move(name), std::move(value));
  return values;
}

void Loaded::set_state(const std::string& name, Value value) const { core_->set_state(name, std::move(value)); }

Stats Loaded::stats() const { return core_->stats(); }

Loaded load(const std::filesystem::path& path) { return Loaded(api::Loaded::from(path)); }

void save(const Loaded& function, const std::filesystem::path& path) {
  api::save(function.core_->name(), path, [&] { return function.core_->saved(); });
}

}  // namespace fusee
