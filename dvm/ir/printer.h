/*
 * A relational form as text, with a line for each node and its inputs indented below it:
 *
 *     Result columns[h.name, c1]
 *       Aggregate keys[h.name] set[sum(s.amount) AS c1]
 *         Join inner where[(h.id = s.shop)]
 *           Scan sale columns[s.shop, s.amount]
 *           Alias @1 set[shop.id AS h.id, shop.name AS h.name]
 *     @1
 *       Scan shop columns[shop.id, shop.name]
 */
#ifndef DVM_IR_PRINTER_H
#define DVM_IR_PRINTER_H

#include "dvm/ir/rel.h"

const char *printer_print(Arena *arena, const Result *result);

#endif
