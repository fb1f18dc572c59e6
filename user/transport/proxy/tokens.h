/* Use grants.h instead. */
#pragma once

#include "transport/proxy/proxy.h"
