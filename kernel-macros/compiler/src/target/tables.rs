//! Constant tables, which stand ahead of the entry points.

use super::Printer;
use crate::code::Id;

const VALUES_ON_A_LINE: usize = 8;

impl Printer<'_> {
    pub fn tables(&mut self) {
        for (id, values) in &self.module.tables {
            self.table(*id, values);
        }
    }

    fn table(&mut self, id: Id, values: &[kernel_ir::Literal]) {
        let ty = self.symbol(id).ty;
        // At file scope a name could also meet an entry point's, or one from the user's own code.
        let wanted = format!("{}_table", self.symbol(id).name);
        let (element, name) = (self.stored_type_name(ty), self.names.declare(id, &wanted));
        self.line(&format!("{} {element} {name}[{}] = {{", self.words.table, values.len()));
        for row in values.chunks(VALUES_ON_A_LINE) {
            let row: Vec<String> = row.iter().map(|value| self.literal(*value, ty).text).collect();
            self.line(&format!("  {},", row.join(", ")));
        }
        self.line("};");
        self.line("");
    }
}
