// The whole C++ API. docs/api.md is its manual.
#pragma once

#include "tagwire/job.hpp"
#include "tagwire/memory.hpp"
#include "tagwire/queue.hpp"
#include "tagwire/region.hpp"
