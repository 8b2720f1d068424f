// Code that runs in the middle of a trace and is no part of the function, as a profiler's hook is.
#pragma once

namespace fusee::tracing {

/// While one lives, its thread may look at the memory of proxies without spoiling their trace.
class Onlooker {
 public:
  Onlooker();
  ~Onlooker();
  Onlooker(const Onlooker&) = delete;
  Onlooker& operator=(const Onlooker&) = delete;

  static bool is_present();
};

/// Likewise, but only outside of operators, whose handlers and hooks may be the user's.
class Glance {
 public:
  Glance();
  ~Glance();
  Glance(const Glance&) = delete;
  Glance& operator=(const Glance&) = delete;

  static bool is_present();
};

}  // namespace fusee::tracing
