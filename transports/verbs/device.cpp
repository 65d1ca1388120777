#include "transports/verbs/device.hpp"
