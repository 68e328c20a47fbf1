#pragma once
/* Saved with a byte-order mark and CRLF line ends. */
#define OFFSET \
    40
