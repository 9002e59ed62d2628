/* The catalog that plans in tests are written against. */
#ifndef TESTS_PLANS_SHOP_H
#define TESTS_PLANS_SHOP_H

#include "dvm/sql/glossary.h"

Glossary shop_glossary(Arena *arena);

#endif
