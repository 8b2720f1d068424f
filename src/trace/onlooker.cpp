#include "trace/onlooker.h"

namespace fusee::tracing {
namespace {

thread_local int onlookers = 0;
thread_local int glances = 0;

}  // namespace

Onlooker::Onlooker() { ++onlookers; }

Onlooker::~Onlooker() { --onlookers; }

bool Onlooker::is_present() { return onlookers > 0; }

Glance::Glance() { ++glances; }

Glance::~Glance() { --glances; }

bool Glance::is_present() { return glances > 0; }

}  // namespace fusee::tracing
