package conditions

import (
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
)

func TestMatch(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}}
	request := admission.NewAttributesRecord(pod, nil, corev1.SchemeGroupVersion.WithKind("Pod"), "shop", "",
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, false, &user.DefaultInfo{Name: "system:node:a"})
	const unknowable, broken = "object.spec.hostNetwork", "object.metadata.labels.absent == 'a'"
	compiler := NewCompiler()
	for name, test := range map[string]struct {
		expressions []string
		want        Match
	}{
		"none":                       {nil, Yes},
		"the namespace":              {[]string{"request.namespace != 'shop'"}, No},
		"the user":                   {[]string{"request.userInfo.username.startsWith('system:')"}, Yes},
		"a label":                    {[]string{"object.metadata.?labels.app.orValue('') != 'web'"}, No},
		"the spec is made up":        {[]string{unknowable}, Maybe},
		"the authorizer is not ours": {[]string{"!authorizer.path('/').check('get').allowed()"}, Maybe},
		"an error":                   {[]string{broken}, Maybe},
		"not CEL":                    {[]string{"a b"}, Maybe},
		"false outweighs the rest":   {[]string{broken, unknowable, "false"}, No},
	} {
		var conditions []admissionregistrationv1.MatchCondition
		for _, expression := range test.expressions {
			conditions = append(conditions, admissionregistrationv1.MatchCondition{Name: "c", Expression: expression})
		}
		if got := compiler.Compile(conditions).Match(request); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
