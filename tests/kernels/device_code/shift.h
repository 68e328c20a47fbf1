#pragma once
#include "constants.h"

#define SHIFTED(x) ((x) + OFFSET)
