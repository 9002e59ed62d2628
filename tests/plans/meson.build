shop = declare_dependency(dependencies: dvm, sources: files('shop.c'))

executable('optimize_plan', 'optimize_plan.c', dependencies: shop)
