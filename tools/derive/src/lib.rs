//! The derive of `tickwire::replication::Entity`, which is documented there.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Data, DataStruct, DeriveInput, Error, Expr, Field, Fields, Result};

/// Describes a struct's fields for replication.
#[proc_macro_derive(Entity, attributes(entity))]
pub fn derive_entity(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(|input| expand(&input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new(input.ident.span(), "an entity is a struct with named fields"));
    };
    if !input.generics.params.is_empty() {
        return Err(Error::new(
            input.generics.span(),
            "an entity cannot be generic, since its name must tell its kind",
        ));
    }
    let calls: Vec<TokenStream> = fields.named.iter().map(describe).collect::<Result<_>>()?;
    let (ident, name) = (&input.ident, input.ident.unraw().to_string());
    Ok(quote! {
        impl ::tickwire::replication::Entity for #ident {
            const NAME: &'static str = #name;

            #[inline(always)]
            fn describe(fields: &mut impl ::tickwire::replication::Fields<Self>) {
                #(#calls)*
            }
        }
    })
}

#[derive(Default)]
struct Attributes {
    range: Option<Expr>,
    step: Option<Expr>,
    angle: Option<Expr>,
    rotation: Option<Expr>,
    bits: Option<Expr>,
    position: bool,
    owner_only: bool,
    skip: bool,
}

impl Attributes {
    fn take(&mut self, meta: &ParseNestedMeta) -> Result<()> {
        let value = || meta.value()?.parse().map(Some);
        match meta.path.require_ident()?.to_string().as_str() {
            "range" => self.range = value()?,
            "step" => self.step = value()?,
            "angle" => self.angle = value()?,
            "rotation" => self.rotation = value()?,
            "bits" => self.bits = value()?,
            "position" => self.position = true,
            "owner_only" => self.owner_only = true,
            "skip" => self.skip = true,
            _ => {
                return Err(
                    meta.error("expected range, step, angle, rotation, bits, position, owner_only or skip")
                );
            }
        }
        Ok(())
    }

    fn codec(&self) -> std::result::Result<TokenStream, &'static str> {
        if self.position && (self.owner_only || self.step.is_none()) {
            return Err("a position has a `range` and a `step`, and is not `owner_only`");
        }
        Ok(match (&self.range, &self.step, &self.angle, &self.rotation, &self.bits) {
            (None, None, None, None, None) => quote!(Whole),
            (Some(range), None, None, None, None) => quote!(Int(#range)),
            (Some(range), Some(step), None, None, None) => quote!(Float(#range, #step)),
            (None, None, Some(steps), None, None) => quote!(Angle(#steps)),
            (None, None, None, Some(bits), None) => quote!(Rotation(#bits)),
            (None, None, None, None, Some(bits)) => quote!(Packed(#bits)),
            _ => return Err("give one of `range`, `range` with `step`, `angle`, `rotation` and `bits`"),
        })
    }
}

fn describe(field: &Field) -> Result<TokenStream> {
    let mut attributes = Attributes::default();
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("entity")) {
        attribute.parse_nested_meta(|meta| attributes.take(&meta))?;
    }
    let Some(ident) = field.ident.as_ref().filter(|_| !attributes.skip) else {
        return Ok(TokenStream::new());
    };
    let (name, codec) =
        (ident.unraw().to_string(), attributes.codec().map_err(|problem| Error::new(ident.span(), problem))?);
    let method = match (attributes.position, attributes.owner_only) {
        (true, _) => quote!(position),
        (_, true) => quote!(owner_only),
        _ => quote!(field),
    };
    let fields = quote!(fields);
    Ok(quote_spanned! {field.ty.span()=>
        #fields.#method(#name, ::tickwire::replication::codec::#codec, |entity| &mut entity.#ident);
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wrong_declaration_is_told_what_is_expected() {
        for (source, expected) in [
            ("enum A {}", "a struct with named fields"),
            ("struct A<T> { a: T }", "cannot be generic"),
            ("struct A { #[entity(rnage = 0..=1)] a: u8 }", "expected range, step"),
            ("struct A { #[entity(step = 0.1)] a: f32 }", "give one of"),
            ("struct A { #[entity(position)] a: [f32; 2] }", "a position has"),
        ] {
            let error = super::expand(&syn::parse_str(source).unwrap()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
